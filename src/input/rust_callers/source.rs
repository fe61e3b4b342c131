//! The source of the crate that calls a library. Each of its tests is one program.
//!
//! ```text
//! let mut handle = one of the makers;
//! one of its methods, or none;  the same again;   // or once, and then in each of two threads one that takes `&self`
//! one of the methods that take `self`, or else a drop
//! ```

use canary_callers::Assumption;
use syn::{Generics, ReturnType, Signature, Type};

use super::api::{Api, Struct};
use super::values::{self, PRELUDE, inner_of, name_of};

/// What the callers know the library by. Its own name may be a keyword, or `test`.
pub const ALIAS: &str = "library";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Makes,
    /// It takes `&self`, `&mut self` or `self`.
    Shares,
    Changes,
    Ends,
}

#[derive(Clone)]
struct Call {
    role: Role,
    name: String,
    text: String,
    is_refused: bool,
}

struct Test {
    /// `None` for the functions that belong to no type.
    handle: Option<String>,
    calls: Vec<Call>,
    is_concurrent: bool,
    is_refused: bool,
}

/// What an error on a line is blamed on: a test, or one of its calls.
#[derive(Clone, Copy)]
pub struct Part {
    test: usize,
    call: Option<usize>,
}

#[derive(Clone, Copy)]
struct Crate<'a> {
    api: &'a Api,
}

pub struct Source(Vec<Test>);

impl Source {
    pub fn new(name: &str, api: &Api) -> Self {
        let (krate, mut tests) = (Crate { api }, Vec::new());
        for (handle, own) in api.structs.iter().filter(|each| each.1.generics.is_some()) {
            let Some(path) = api.path_to(handle) else { continue };
            let calls = [krate.makers(handle, true), methods(own)].concat();
            let test = |is_concurrent| Test {
                handle: Some(format!("{name}{path}")),
                calls: calls.clone(),
                is_concurrent,
                is_refused: false,
            };
            tests.extend([false, true].map(test));
        }
        tests.push(Test {
            handle: None,
            calls: krate.functions(),
            is_concurrent: false,
            is_refused: false,
        });
        Self(tests)
    }

    pub fn is_empty(&self) -> bool {
        self.live().next().is_none()
    }

    /// Leaves the part out from now on.
    pub fn refuse(&mut self, Part { test, call }: Part) {
        match call {
            Some(call) => self.0[test].calls[call].is_refused = true,
            None => self.0[test].is_refused = true,
        }
    }

    fn live(&self) -> impl Iterator<Item = (usize, &Test)> {
        self.0.iter().enumerate().filter(|each| each.1.is_live())
    }

    /// The module of each test, and what the test takes for granted.
    pub fn assumptions(&self) -> impl Iterator<Item = (String, Assumption)> {
        self.live().map(|(index, test)| {
            let names =
                |roles: &[Role]| Vec::from_iter(test.with(roles).map(|each| each.1.name.clone()));
            let mut destroyers = names(&[Role::Ends]);
            destroyers.extend(test.handle.is_some().then(|| "drop".to_owned()));
            let assumption = Assumption {
                handle: test.handle.clone(),
                makers: names(&[Role::Makes]),
                users: names(if test.is_concurrent {
                    &[Role::Shares]
                } else {
                    &[Role::Shares, Role::Changes]
                }),
                destroyers,
                is_concurrent: test.is_concurrent,
                ..Assumption::default()
            };
            (format!("program_{index}"), assumption)
        })
    }

    pub fn lines(&self) -> Vec<(String, Option<Part>)> {
        let mut lines = Vec::from_iter(PRELUDE.lines().map(|line| (line.to_owned(), None)));
        self.live().for_each(|(index, test)| test.write(index, &mut lines));
        lines
    }
}

impl Test {
    fn with(&self, roles: &[Role]) -> impl Iterator<Item = (usize, &Call)> {
        self.calls
            .iter()
            .enumerate()
            .filter(|(_, call)| !call.is_refused && roles.contains(&call.role))
    }

    fn is_live(&self) -> bool {
        let has = |role| self.with(&[role]).next().is_some();
        let can_start = has(if self.handle.is_some() { Role::Makes } else { Role::Changes });
        !self.is_refused && can_start && (!self.is_concurrent || has(Role::Shares))
    }

    fn write(&self, test: usize, lines: &mut Vec<(String, Option<Part>)>) {
        // The input is mostly zero, so a choice whose labels start at one is mostly of nothing.
        let mut choose = |before: &str, roles: &[Role], first: usize, after: &str| {
            lines.push((format!("{before}match any() {{"), Some(Part { test, call: None })));
            let arm = |((index, call), label): ((usize, &Call), usize)| {
                (
                    format!("        {label} => {},", call.text),
                    Some(Part { test, call: Some(index) }),
                )
            };
            lines.extend(self.with(roles).zip(first..).map(arm));
            lines.push((format!("        _ => {after}"), Some(Part { test, call: None })));
        };
        let start = format!("mod program_{test} {{ use super::*; #[test] fn caller() {{ ");
        if self.handle.is_none() {
            return choose(&start, &[Role::Changes], 0, "{} } } }");
        }
        choose(&format!("{start}let mut handle = "), &[Role::Makes], 0, "return };");
        choose("    ", &[Role::Shares, Role::Changes], 1, "{} }");
        if self.is_concurrent {
            let spawns =
                "    std::thread::scope(|scope| for _ in 0..2 { scope.spawn(|| another_caller(|| ";
            choose(spawns, &[Role::Shares], 0, "{} })); });");
        } else {
            choose("    ", &[Role::Shares, Role::Changes], 1, "{} }");
        }
        choose("    ", &[Role::Ends], 1, "drop(handle) } } }");
    }
}

impl Crate<'_> {
    fn functions(self) -> Vec<Call> {
        let call = |signature: &Signature| {
            let (name, arguments) =
                (signature.ident.to_string(), values::arguments(signature, &Generics::default()));
            let text = format!(
                "{{ other_callers(); drop({}{}({arguments})) }}",
                ALIAS,
                self.api.path_to(&name)?
            );
            Some(Call::new(Role::Changes, name, text))
        };
        self.api.functions.iter().filter_map(call).collect()
    }

    /// The struct's path, with its arguments.
    fn type_of(self, name: &str) -> Option<String> {
        let own = self.api.structs.get(name)?;
        let arguments = values::type_arguments(
            own.generics.as_ref()?,
            own.functions.iter().map(|each| &each.1),
        );
        Some(format!("{}{}{arguments}", ALIAS, self.api.path_to(name)?))
    }

    /// The functions of any struct that give the handle. With `takes_builders`, so are the methods of a struct that has such a maker itself.
    fn makers(self, handle: &str, takes_builders: bool) -> Vec<Call> {
        let mut makers = Vec::new();
        for (owner, own) in &self.api.structs {
            for (signature, generics) in &own.functions {
                let ReturnType::Type(_, result) = &signature.output else { continue };
                let gives = |name: &str| name == handle || (name == "Self" && owner == handle);
                let callee = || match signature.receiver() {
                    None => Some(format!("{}::", self.type_of(owner)?)),
                    Some(_) if takes_builders && owner != handle => {
                        Some(format!("({}).", self.makers(owner, false).first()?.text))
                    }
                    Some(_) => None,
                };
                let name = signature.ident.to_string();
                let call = || {
                    Some(format!("{}{name}({})", callee()?, values::arguments(signature, generics)))
                };
                let text = unwrapped(String::new(), result, &gives)
                    .and_then(|_| unwrapped(call()?, result, &gives));
                makers.extend(text.map(|text| Call::new(Role::Makes, name.clone(), text)));
            }
        }
        let default = if makers.is_empty() { self.type_of(handle) } else { None };
        makers
            .extend(default.map(|ty| {
                Call::new(Role::Makes, "default".to_owned(), format!("{ty}::default()"))
            }));
        makers
    }
}

impl Call {
    fn new(role: Role, name: String, text: String) -> Self {
        Self { role, name, text, is_refused: false }
    }
}

fn methods(own: &Struct) -> Vec<Call> {
    let call = |(signature, generics): &(Signature, Generics)| {
        let role = match &*signature.receiver()?.ty {
            Type::Reference(to) if to.mutability.is_some() => Role::Changes,
            Type::Reference(_) => Role::Shares,
            _ => Role::Ends,
        };
        let (name, arguments) =
            (signature.ident.to_string(), values::arguments(signature, generics));
        let text = format!("{{ other_callers(); drop(handle.{name}({arguments})) }}");
        Some(Call::new(role, name, text))
    };
    own.functions.iter().filter_map(call).collect()
}

/// The handle in what the call gives, if it gives one.
fn unwrapped(call: String, result: &Type, is_handle: &dyn Fn(&str) -> bool) -> Option<String> {
    match name_of(result)?.as_str() {
        name if is_handle(name) => Some(call),
        "Arc" | "Box" => unwrapped(call, inner_of(result)?, is_handle),
        "Result" => unwrapped(
            format!("match {call} {{ Ok(made) => made, _ => return }}"),
            inner_of(result)?,
            is_handle,
        ),
        "Option" => unwrapped(
            format!("match {call} {{ Some(made) => made, _ => return }}"),
            inner_of(result)?,
            is_handle,
        ),
        _ => None,
    }
}
