//! Clang's thread-safety attributes, which say that a function takes or gives up a lock.
//!
//! They leave no trace in the IR. So macros of their names turn them into annotations, which do:
//!
//! ```cpp
//! void Lock() __attribute__((acquire_capability()));    // annotate("canary.acquire ")
//! ```

use canary_ir::Capability;

use crate::llvm::{Value, ValueKind};
use crate::unit::Unit;

/// Each attribute under its present and its older name, and the word of its annotation.
const ATTRIBUTES: [(&str, &str, &str); 7] = [
    ("acquire_capability", "exclusive_lock_function", "acquire"),
    ("acquire_shared_capability", "shared_lock_function", "acquire-shared"),
    ("try_acquire_capability", "exclusive_trylock_function", "try"),
    ("try_acquire_shared_capability", "shared_trylock_function", "try-shared"),
    ("release_capability", "unlock_function", "release"),
    ("release_shared_capability", "", "release"),
    ("release_generic_capability", "", "release"),
];

/// Flags for clang. Where a source has a function of one of these names, the attribute that nobody knows is an error.
pub fn capability_macros() -> impl Iterator<Item = String> {
    let named =
        ATTRIBUTES.into_iter().flat_map(|(name, older, word)| [(name, word), (older, word)]);
    named.filter(|each| !each.0.is_empty()).map(|(name, word)| {
        format!("-D{name}(...)=annotate(\"canary.{word} \" #__VA_ARGS__), canary_attribute")
    })
}

/// Also gives the lock, if the attribute names one.
fn parse(annotation: &str) -> Option<(Capability, Option<String>)> {
    let (word, arguments) = annotation.strip_prefix("canary.")?.split_once(' ')?;
    let mut arguments = arguments.split(',').map(str::trim).filter(|each| !each.is_empty());
    let is_shared = word.ends_with("-shared");
    let capability = match word.trim_end_matches("-shared") {
        "acquire" => Capability::Acquire { is_shared, success: None },
        "try" => {
            let success = Some(!matches!(arguments.next()?, "0" | "false"));
            Capability::Acquire { is_shared, success }
        }
        _ => Capability::Release,
    };
    Some((capability, arguments.next().map(str::to_owned)))
}

impl<'m> Unit<'m> {
    /// Each entry of the list starts with a function and a text. The lock is `this`, or the one parameter of a
    /// function of C. A member that names a lock is a guard's, or that of the lock's owner.
    pub fn mark_capabilities(&mut self, list: Value<'m>) {
        for entry in (0..).map_while(|index| list.initializer()?.element(index)) {
            let annotation = || {
                let function =
                    entry.element(0).filter(|it| it.kind() == ValueKind::LLVMFunctionValueKind)?;
                let text = entry
                    .element(1)
                    .filter(|it| it.kind() == ValueKind::LLVMGlobalVariableValueKind)?;
                let text = text
                    .initializer()
                    .filter(|it| it.kind() == ValueKind::LLVMConstantDataArrayValueKind)?;
                Some((
                    function,
                    parse(String::from_utf8(text.raw_data()).ok()?.trim_end_matches('\0'))?,
                ))
            };
            let Some((function, (capability, lock))) = annotation() else { continue };
            let symbol = &mut self.program.symbols[self.symbols[&function]];
            let is_member = symbol.display_name().contains("::");
            let fits = match is_member {
                true => {
                    lock.is_none()
                        && function.parameter_count() > 0
                        && !symbol.display_name().contains('~')
                }
                false => {
                    lock.is_some_and(|lock| !lock.contains(['.', '>', '[']))
                        && function.parameter_count() == 1
                }
            };
            symbol.capability = Some(if fits { capability } else { Capability::Other });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_argument_of_a_try_is_its_result_and_no_lock() {
        let tries = Capability::Acquire { is_shared: true, success: Some(false) };
        assert_eq!(parse("canary.try-shared 0"), Some((tries, None)));
        assert_eq!(
            parse("canary.release *lock"),
            Some((Capability::Release, Some("*lock".to_owned())))
        );
        assert_eq!(parse("the user's own"), None);
    }
}
