//! Names a thread as its author would: by the function that it was given, and not by a wrapper of that.
//!
//! ```text
//! thread::spawn(move || deposit(&bank))              `deposit`
//! void *start(struct job *job) { job->run(job); }    what `run` points at
//! ```

use canary_ir::{Function, Language, Op, Operand, Program};

/// A function of the user's on a thread's stack.
#[derive(Clone, Copy)]
pub struct Called<'a> {
    pub program: &'a Program,
    pub name: &'a str,
    pub body: &'a Function,
}

/// `app::worker` for `app::worker::{closure#0}`.
fn owner(path: &str) -> &str {
    path.split("::{").next().unwrap_or(path)
}

fn last_part(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}

impl Called<'_> {
    fn callees(&self) -> impl Iterator<Item = &str> {
        self.body.direct_calls().map(|(_, callee)| self.program.name(callee))
    }

    /// The body of an `async fn` is a closure of a function that only packs its arguments.
    fn is_closure(&self) -> bool {
        let parent = self.name.rsplit_once("::{").map(|(parent, _)| parent);
        let only_packs = |(symbol, body): (_, &Function)| {
            Some(self.program.name(symbol)) == parent && body.direct_calls().next().is_none()
        };
        self.body.language == Language::Rust
            && parent.is_some()
            && !self.program.functions().any(only_packs)
    }

    fn only_passes_on_to(&self, next: &Self) -> bool {
        if self.is_closure() {
            let krate = self.name.split("::").next();
            let mut own = self.callees().filter(|name| name.split("::").next() == krate).peekable();
            return own.peek().is_some() && own.all(|name| owner(name) == owner(next.name));
        }
        let is_indirect = |op: &Op| matches!(op, Op::Call { callee: Operand::Value(_), .. });
        let loops = self
            .body
            .blocks
            .iter()
            .any(|(id, block)| block.terminator.successors().any(|next| next <= id));
        self.body.language != Language::Rust
            && self.body.insts.values().iter().filter(|inst| is_indirect(&inst.op)).count() == 1
            && self.callees().all(|name| name != next.name)
            && !loops
    }

    fn shown(&self) -> String {
        match self.body.location {
            // rustc wraps each test in a closure that calls it.
            Some(at)
                if self.is_closure() && self.callees().all(|name| name != owner(self.name)) =>
            {
                format!("closure at line {}", self.program.locations[at].line)
            }
            _ if self.body.language == Language::Rust => last_part(owner(self.name)).to_owned(),
            _ => self.name.to_owned(),
        }
    }
}

/// Each stack is one that the thread is seen with, the outermost function first.
pub fn name_of_task<'a>(stacks: impl Iterator<Item = Vec<Called<'a>>>) -> Option<String> {
    let task = |mut stack: Vec<Called<'a>>| {
        let is_users = |called: &Called<'_>| !called.program.is_of_dependency(called.body);
        let has_users = stack.iter().any(is_users);
        stack.retain(|called| is_users(called) || !has_users);
        let wrappers =
            stack.windows(2).take_while(|pair| pair[0].only_passes_on_to(&pair[1])).count();
        Some(((has_users, wrappers), *stack.get(wrappers)?))
    };
    stacks.filter_map(task).max_by_key(|each| each.0).map(|each| each.1.shown())
}

/// Those of the functions that are the user's.
pub fn own_calls(
    program: &Program,
    functions: impl Iterator<Item = canary_ir::SymbolId>,
) -> Vec<Called<'_>> {
    let called = |symbol| {
        Some(Called { program, name: program.name(symbol), body: program.function(symbol)? })
    };
    functions.filter_map(called).filter(|each| !each.body.is_library).collect()
}
