//! Prints a program as C, one statement to a line, and remembers the lines.

use rustc_hash::FxHashMap;

use crate::language::{
    COUNTERS, Cond, FLAGS, GLOBALS, LOCALS, MUTEXES, Program, SEMAPHORES, Site, Stmt, Var, flatten,
};

/// Declared by hand, since `stdlib.h` takes clang longer than the program does.
const PRELUDE: &str = "void *malloc(size_t), *calloc(size_t, size_t), free(void *);
struct node { int value; struct node *next; };";

#[derive(Default)]
pub struct Listing {
    pub text: String,
    pub lines: FxHashMap<Site, usize>,
}

struct Printer<'a> {
    program: &'a Program,
    statements: Vec<&'a Stmt>,
    listing: Listing,
    printed: usize,
}

pub fn print(program: &Program) -> Listing {
    let mut printer = Printer {
        program,
        statements: program.routines.iter().flat_map(|body| flatten(body)).collect(),
        listing: Listing::default(),
        printed: 0,
    };
    printer.declarations();
    for routine in (0..program.routines.len()).rev() {
        printer.routine(routine);
    }
    printer.listing
}

fn operand(local: Option<usize>) -> String {
    local.map_or("NULL".into(), |local| format!("p{local}"))
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

impl Printer<'_> {
    fn line(&mut self, depth: usize, text: &str) {
        for line in text.split('\n') {
            self.listing.text += &format!("{}{line}\n", "  ".repeat(depth));
            self.printed += 1;
        }
    }

    fn has(&self, wanted: impl Fn(&Stmt) -> bool) -> bool {
        self.statements.iter().any(|stmt| wanted(stmt))
    }

    fn uses_semaphore(&self, wanted: usize) -> bool {
        self.has(|stmt| matches!(*stmt, Stmt::SemPost(at) | Stmt::SemWait(at) if at == wanted))
    }

    fn is_atomic(&self, global: usize) -> bool {
        self.has(|stmt| matches!(*stmt, Stmt::Exchange(_, at, _) if at == global))
    }

    fn declarations(&mut self) {
        let program = self.program;
        self.line(0, "#include <pthread.h>\n#include <stdatomic.h>");
        if (0..SEMAPHORES).any(|at| self.uses_semaphore(at)) {
            self.line(0, "#include <semaphore.h>");
            self.line(0, &format!("sem_t {};", list(SEMAPHORES, |at| format!("s{at}"))));
        }
        self.line(0, PRELUDE);
        for at in 0..GLOBALS {
            let atomic = if self.is_atomic(at) { "_Atomic " } else { "" };
            self.line(0, &format!("struct node *{atomic}g{at};"));
        }
        let flag = if program.atomic_flags { "atomic_int" } else { "int" };
        self.line(0, &format!("{flag} {};", list(FLAGS, |at| format!("flag{at}"))));
        let counters = list(COUNTERS, |at| format!("refs{at} = {}", program.counters[at]));
        self.line(0, &format!("atomic_int {counters};"));
        for at in 0..MUTEXES {
            self.line(0, &format!("pthread_mutex_t m{at} = PTHREAD_MUTEX_INITIALIZER;"));
            self.line(0, &format!("pthread_cond_t c{at} = PTHREAD_COND_INITIALIZER;"));
        }
        if program.global_handles {
            let handles = list(program.threads.len() - 1, |at| format!("t{}", at + 1));
            self.line(0, &format!("pthread_t {handles};"));
        }
        for routine in 1..program.routines.len() {
            self.line(0, &format!("void *worker{routine}(void *);"));
        }
    }

    fn routine(&mut self, routine: usize) {
        let program = self.program;
        let body = &program.routines[routine];
        let (head, argument, result) = match routine {
            0 => ("int main(void)".into(), "NULL", "0"),
            _ => (format!("void *worker{routine}(void *arg)"), "arg", "NULL"),
        };
        self.line(0, &format!("\n{head} {{"));
        let others = list(LOCALS - 1, |at| format!("*p{} = NULL", at + 1));
        self.line(1, &format!("struct node *p0 = {argument}, {others};\nint sum = 0;"));
        for stmt in flatten(body) {
            if let (Stmt::Spawn(thread, _), false) = (stmt, program.global_handles) {
                self.line(1, &format!("pthread_t t{thread};"));
            }
        }
        for (at, count) in program.semaphores.into_iter().enumerate() {
            if routine == 0 && self.uses_semaphore(at) {
                self.line(1, &format!("sem_init(&s{at}, 0, {count});"));
            }
        }
        self.block(1, body, &mut Site { routine, index: 0 });
        self.line(1, &format!("return {result};"));
        self.line(0, "}");
    }

    fn block(&mut self, depth: usize, block: &[Stmt], next: &mut Site) {
        for stmt in block {
            self.listing.lines.insert(*next, self.printed + 1);
            next.index += 1;
            self.line(depth, &self.statement(stmt));
            if let Stmt::If(_, body, _) | Stmt::While(_, body) | Stmt::Repeat(_, body) = stmt {
                self.block(depth + 1, body, next);
                if let Stmt::If(_, _, no) = stmt
                    && !no.is_empty()
                {
                    self.line(depth, "} else {");
                    self.block(depth + 1, no, next);
                }
                self.line(depth, "}");
            }
        }
    }

    fn statement(&self, stmt: &Stmt) -> String {
        match *stmt {
            Stmt::Malloc(to) => format!("p{to} = malloc(sizeof(struct node));"),
            Stmt::Calloc(to) => format!("p{to} = calloc(1, sizeof(struct node));"),
            Stmt::Free(var) => format!("free({});", self.var(var)),
            Stmt::Read(var) => format!("sum += {}->value;", self.var(var)),
            Stmt::Write(var) => format!("{}->value = 1;", self.var(var)),
            Stmt::Load(to, at) => format!("p{to} = {};", self.var(Var::Global(at))),
            Stmt::Store(at, value) => format!("g{at} = {};", operand(value)),
            Stmt::LoadNext(to, base) => format!("p{to} = {}->next;", self.var(base)),
            Stmt::StoreNext(base, value) => {
                format!("{}->next = {};", self.var(base), operand(value))
            }
            Stmt::Exchange(to, at, value) => {
                format!("p{to} = atomic_exchange(&g{at}, {});", operand(value))
            }
            Stmt::SetFlag(at, value) => format!("flag{at} = {};", u8::from(value)),
            Stmt::Retain(at) => format!("atomic_fetch_add(&refs{at}, 1);"),
            Stmt::Lock(at) => format!("pthread_mutex_lock(&m{at});"),
            Stmt::Unlock(at) => format!("pthread_mutex_unlock(&m{at});"),
            Stmt::Wait(at) => format!("pthread_cond_wait(&c{at}, &m{at});"),
            Stmt::Signal(at) => format!("pthread_cond_signal(&c{at});"),
            Stmt::SemPost(at) => format!("sem_post(&s{at});"),
            Stmt::SemWait(at) => format!("sem_wait(&s{at});"),
            Stmt::Spawn(thread, argument) => {
                let (routine, argument) = (self.program.threads[thread], operand(argument));
                format!("pthread_create(&t{thread}, NULL, worker{routine}, {argument});")
            }
            Stmt::Join(thread) => format!("pthread_join(t{thread}, NULL);"),
            Stmt::If(cond, ..) => format!("if ({}) {{", self.cond(cond)),
            Stmt::While(cond, _) => format!("while ({}) {{", self.cond(cond)),
            Stmt::Repeat(times, _) => format!("for (int i = 0; i < {times}; i++) {{"),
        }
    }

    fn cond(&self, cond: Cond) -> String {
        let sign = |wanted| if wanted { "" } else { "!" };
        match cond {
            Cond::Set(var, wanted) => format!("{}{}", sign(wanted), self.var(var)),
            Cond::Flag(at, wanted) => format!("{}flag{at}", sign(wanted)),
            Cond::LastReference(at) => format!("atomic_fetch_sub(&refs{at}, 1) == 1"),
        }
    }

    fn var(&self, var: Var) -> String {
        match var {
            Var::Local(at) => format!("p{at}"),
            Var::Global(at) if self.is_atomic(at) => format!("atomic_load(&g{at})"),
            Var::Global(at) => format!("g{at}"),
        }
    }
}
