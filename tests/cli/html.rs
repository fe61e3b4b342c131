//! The HTML report, in Chromium.

use serde_json::{Value, json};

use crate::project::{BUGGY, Project};

const HOSTILE: &str = "</td></script><img src=x onerror=alert(1)> &amp; `<b>`";

#[test]
fn it_has_lanes_beside_the_source_and_filters_and_text_stays_text() {
    let project = Project::with("<i>\"a.c", BUGGY.replace("= 1;", &format!("= 1; // {HOSTILE}")));
    let file = "<i>\"a.c";
    project.edit(file, "    free(block);", "    release(block);");
    project.edit(
        file,
        "int main",
        "static void release(int *block) { if (rand()) free(block); }\nint main",
    );
    project.write("b.c", BUGGY.replace("*(int *)block = 1;", "free(block);"));
    project.write("user.html", include_str!("html_user.html"));
    project.shell("canary check *.c --rules all --exit-zero --format html --output report.html");
    // Chromium does not start as root with its sandbox on.
    let page = project.shell(
        "[ $(id -u) != 0 ] || as_root=--no-sandbox
         chromium --headless --disable-gpu --no-first-run --disable-background-networking \
         --disable-component-update --disable-sync --allow-file-access-from-files $as_root \
         --user-data-dir=profile --dump-dom file://$PWD/user.html",
    );
    let seen = page.out.split("<pre>").nth(1).unwrap().split("</pre>").next().unwrap();
    let seen: Value =
        serde_json::from_str(&percent_encoding::percent_decode_str(seen).decode_utf8_lossy())
            .unwrap();
    let expected = json!({
        "lanes": ["main", "worker"],
        "lanesAreSideBySide": true,
        "sourceIsBeside": true,
        "lineAtFirst": format!("    *(int *)block = 1; // {HOSTILE}"),
        "lineAfterClick": "static void release(int *block) { if (rand()) free(block); }",
    "callerAfterClick": "    release(block);",
        "foreignElements": 0,
        "byRule": ["b.c"],
        "byFile": ["<i>\"a.c"],
        "byConfidence": ["<i>\"a.c", "b.c"],
    });
    assert_eq!(seen, expected);
}
