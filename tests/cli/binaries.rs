//! Objects, archives and executables with embedded bitcode.

use crate::builds::two_executables;
use crate::project::NONE;

#[test]
fn bitcode_is_read_from_objects_archives_and_executables() {
    let project = two_executables();
    project.shell("make CC=clang-22 AR=llvm-ar-22 CFLAGS='-g -DVALUE=1 -fembed-bitcode'; clang-22 -g -flto -c hasty.c -o lto.o");
    for (inputs, programs) in
        [("careful hasty", 2), ("main.o hasty.o libpool.a", 1), ("main.o lto.o pool.o", 1)]
    {
        let run = project.check(inputs);
        assert_eq!(run.findings(), ["use-after-free pool.c:3"], "{inputs}");
        assert_eq!(run.json()["summary"]["programs"], programs);
    }
    assert_eq!(project.check("careful").findings(), NONE);
}

#[test]
fn a_binary_without_bitcode_is_named() {
    let project = two_executables();
    project.shell(
        "make; head -c 200 hasty >cut; clang-22 -fembed-bitcode -c main.c; ar r libpool.a main.o",
    );
    project.check("hasty").fails_with(&["hasty: it has no embedded bitcode", "canary build"]);
    project.check("cut").fails_with(&["cut: it is a damaged"]);
    assert!(project.check("libpool.a").notes().contains("no bitcode, and so not read: pool.o"));
}
