//! Prints a program as C, one statement to a line, and remembers the lines.

use std::collections::BTreeSet;

use super::language::{Cond, LOCALS, LockName, Place, Pointer, Program, Stmt};
use crate::language::Site;
use crate::print::Listing;

/// The allocators are declared by hand, since `stdlib.h` takes clang longer than the program does.
const PRELUDE: &str = "#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
void *malloc(size_t), *calloc(size_t, size_t);
struct item { pthread_mutex_t lock; int value; int state; };";

/// Naming a variable adds it to the declarations, so that a program declares only what it uses.
struct Printer<'a> {
    program: &'a Program,
    declarations: BTreeSet<String>,
    /// What `main` does first.
    initializers: BTreeSet<String>,
    listing: Listing,
    printed: usize,
}

pub fn print(program: &Program) -> Listing {
    let mut printer = Printer {
        program,
        declarations: BTreeSet::new(),
        initializers: BTreeSet::new(),
        listing: Listing::default(),
        printed: 0,
    };
    // The first printing only gathers the declarations and initialisers for the second.
    printer.file();
    printer.file()
}

impl Printer<'_> {
    fn file(&mut self) -> Listing {
        self.printed = 0;
        self.line(0, PRELUDE);
        for declaration in self.declarations.clone() {
            self.line(0, &declaration);
        }
        for routine in (0..self.program.routines.len()).rev() {
            self.routine(routine);
        }
        std::mem::take(&mut self.listing)
    }

    fn line(&mut self, depth: usize, text: &str) {
        for line in text.split('\n') {
            self.listing.text += &format!("{}{line}\n", "  ".repeat(depth));
            self.printed += 1;
        }
    }

    fn routine(&mut self, routine: usize) {
        let body = &self.program.routines[routine];
        let argument = if routine == 0 {
            self.line(0, "\nint main(int argc, char **argv) {");
            for initializer in self.initializers.clone() {
                self.line(1, &initializer);
            }
            self.argument(0)
        } else {
            self.line(0, &format!("\nvoid *worker{routine}(void *arg) {{"));
            "arg".into()
        };
        let others: String = (1..LOCALS).map(|at| format!(", *p{at} = NULL")).collect();
        self.line(1, &format!("struct item *p0 = {argument}{others};\nint sum = 0;"));
        for stmt in body {
            if let Stmt::Spawn(thread) = stmt {
                let handle = format!("pthread_t t{thread};");
                if self.program.spelling.global_handles {
                    self.declarations.insert(handle);
                } else {
                    self.line(1, &handle);
                }
            }
        }
        self.block(1, body, &mut Site { routine, index: 0 });
        self.line(1, "return 0;");
        self.line(0, "}");
    }

    fn block(&mut self, depth: usize, block: &[Stmt], next: &mut Site) {
        for stmt in block {
            self.listing.lines.insert(*next, self.printed + 1);
            next.index += 1;
            let text = self.statement(stmt);
            self.line(depth, &text);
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

    fn statement(&mut self, stmt: &Stmt) -> String {
        match *stmt {
            Stmt::Read(place) => format!("sum += {};", self.load(place)),
            Stmt::Write(place, value) => self.store(place, value),
            Stmt::Increment(place) if self.is_atomic(place) => {
                format!("atomic_fetch_add(&{}, 1);", self.place(place))
            }
            Stmt::Increment(place) => format!("{}++;", self.place(place)),
            Stmt::Allocate(local) => format!("p{local} = malloc(sizeof(struct item));"),
            Stmt::Put(slot, local) => format!("{} = p{local};", self.place(Place::Slot(slot))),
            Stmt::Take(local, slot) => format!("p{local} = {};", self.place(Place::Slot(slot))),
            Stmt::Lock(lock @ LockName::ReadWrite(_)) => {
                format!("pthread_rwlock_wrlock({});", self.lock(lock))
            }
            Stmt::ReadLock(at) => {
                format!("pthread_rwlock_rdlock({});", self.lock(LockName::ReadWrite(at)))
            }
            Stmt::Unlock(lock @ LockName::ReadWrite(_)) => {
                format!("pthread_rwlock_unlock({});", self.lock(lock))
            }
            Stmt::Lock(mutex) => format!("pthread_mutex_lock({});", self.lock(mutex)),
            Stmt::Unlock(mutex) => format!("pthread_mutex_unlock({});", self.lock(mutex)),
            Stmt::Wait(at, mutex) => {
                format!("pthread_cond_wait({}, {});", self.condvar(at), self.lock(mutex))
            }
            Stmt::Signal(at) => format!("pthread_cond_signal({});", self.condvar(at)),
            Stmt::Broadcast(at) => format!("pthread_cond_broadcast({});", self.condvar(at)),
            Stmt::SemPost(at) => format!("sem_post({});", self.semaphore(at)),
            Stmt::SemWait(at) => format!("sem_wait({});", self.semaphore(at)),
            Stmt::Spawn(thread) => {
                let routine = self.program.threads[thread].routine;
                let argument = self.argument(thread);
                self.declarations.insert(format!("void *worker{routine}(void *);"));
                format!("pthread_create(&t{thread}, NULL, worker{routine}, {argument});")
            }
            Stmt::Join(thread) => format!("pthread_join(t{thread}, NULL);"),
            Stmt::Return => "return 0;".into(),
            Stmt::If(cond, ..) => format!("if ({}) {{", self.cond(cond)),
            Stmt::While(cond, _) => format!("while ({}) {{", self.cond(cond)),
            Stmt::Repeat(times, _) => format!("for (int i = 0; i < {times}; i++) {{"),
        }
    }

    fn cond(&mut self, cond: Cond) -> String {
        match cond {
            Cond::Input => {
                self.initializers.insert("input = argc > 1;".into());
                self.global("int ", "input".into())
            }
            Cond::Is(place, value) => format!("{} == {value}", self.load(place)),
            Cond::IsNot(place, value) => format!("{} != {value}", self.load(place)),
            Cond::NonNull(local) => format!("p{local}"),
            Cond::Acquired(mutex) => format!("pthread_mutex_trylock({}) == 0", self.lock(mutex)),
            Cond::Busy(mutex) => format!("pthread_mutex_trylock({}) != 0", self.lock(mutex)),
        }
    }

    fn is_atomic(&self, place: Place) -> bool {
        matches!(place, Place::Flag(at) if self.program.atomic_flags[at])
    }

    /// With two atomic flags, release and acquire would allow runs that no interleaving has.
    fn uses_release_acquire(&self) -> bool {
        let atomics = self.program.atomic_flags.iter().filter(|is_atomic| **is_atomic).count();
        self.program.spelling.release_acquire && atomics == 1
    }

    fn load(&mut self, place: Place) -> String {
        let name = self.place(place);
        if !self.is_atomic(place) {
            name
        } else if self.uses_release_acquire() {
            format!("atomic_load_explicit(&{name}, memory_order_acquire)")
        } else {
            format!("atomic_load(&{name})")
        }
    }

    fn store(&mut self, place: Place, value: u8) -> String {
        let name = self.place(place);
        if !self.is_atomic(place) {
            format!("{name} = {value};")
        } else if self.uses_release_acquire() {
            format!("atomic_store_explicit(&{name}, {value}, memory_order_release);")
        } else {
            format!("atomic_store(&{name}, {value});")
        }
    }

    fn place(&mut self, place: Place) -> String {
        match place {
            Place::Data(at) => self.global("int ", format!("data{at}")),
            Place::Flag(at) => {
                let kind = if self.is_atomic(place) { "atomic_int " } else { "int " };
                self.global(kind, format!("flag{at}"))
            }
            Place::Slot(at) => self.global("struct item *", format!("slot{at}")),
            Place::Value(pointer) => self.field(pointer, "value"),
            Place::State(pointer) => self.field(pointer, "state"),
        }
    }

    fn global(&mut self, kind: &str, name: String) -> String {
        self.declarations.insert(format!("{kind}{name};"));
        name
    }

    fn field(&mut self, pointer: Pointer, field: &str) -> String {
        let address = match pointer {
            Pointer::Item(at) => self.item(at),
            Pointer::Local(at) => format!("p{at}"),
        };
        match address.strip_prefix('&') {
            Some(name) => format!("{name}.{field}"),
            None => format!("{address}->{field}"),
        }
    }

    fn argument(&mut self, thread: usize) -> String {
        self.program.threads[thread].argument.map_or("NULL".into(), |at| self.item(at))
    }

    /// The address of the item. The functions below give addresses too.
    fn item(&mut self, at: usize) -> String {
        let (name, spelling) = (format!("item{at}"), self.program.spelling);
        if spelling.items_on_heap {
            self.initializers.insert(format!(
                "{name} = calloc(1, sizeof(struct item));\npthread_mutex_init(&{name}->lock, NULL);"
            ));
            return self.global("struct item *", name);
        }
        if spelling.static_initializers {
            self.global("struct item ", format!("{name} = {{ PTHREAD_MUTEX_INITIALIZER }}"));
        } else {
            self.global("struct item ", name.clone());
            self.initializers.insert(format!("pthread_mutex_init(&{name}.lock, NULL);"));
        }
        format!("&{name}")
    }

    fn lock(&mut self, lock: LockName) -> String {
        match lock {
            LockName::Mutex(at) => self.pthread_object("mutex", &format!("m{at}")),
            LockName::Member(pointer) => format!("&{}", self.field(pointer, "lock")),
            LockName::ReadWrite(at) => self.pthread_object("rwlock", &format!("rw{at}")),
        }
    }

    fn condvar(&mut self, at: usize) -> String {
        self.pthread_object("cond", &format!("c{at}"))
    }

    fn pthread_object(&mut self, kind: &str, name: &str) -> String {
        if self.program.spelling.static_initializers {
            let value = format!("PTHREAD_{}_INITIALIZER", kind.to_uppercase());
            self.declarations.insert(format!("pthread_{kind}_t {name} = {value};"));
        } else {
            self.declarations.insert(format!("pthread_{kind}_t {name};"));
            self.initializers.insert(format!("pthread_{kind}_init(&{name}, NULL);"));
        }
        format!("&{name}")
    }

    fn semaphore(&mut self, at: usize) -> String {
        self.initializers.insert(format!("sem_init(&s{at}, 0, {});", self.program.semaphores[at]));
        format!("&{}", self.global("sem_t ", format!("s{at}")))
    }
}
