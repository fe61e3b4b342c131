//! Writes the constraint of a schedule, as an expression of C.

use std::collections::BTreeMap;
use std::rc::Rc;

use canary_ir::{Describer, Op, Operand};
use canary_solve::{Arith, Node, Relation, Term, sign_extend};
use rustc_hash::FxHashMap;

use crate::machine::Decision;
use crate::machine::sliced::{Name, Sliced};

/// A longer part gets a name, since terms share their parts.
const LONGEST_PART: usize = 160;

/// The decisions of one path.
pub type Condition = Rc<[Decision]>;

pub struct Writer<'a, 'r, 'p> {
    sliced: &'a mut Sliced<'r, 'p>,
    texts: FxHashMap<Term, String>,
    values: BTreeMap<String, String>,
}

impl<'a, 'r, 'p> Writer<'a, 'r, 'p> {
    pub fn new(sliced: &'a mut Sliced<'r, 'p>) -> Self {
        Self { sliced, texts: FxHashMap::default(), values: BTreeMap::new() }
    }

    /// What each name stands for.
    pub fn values(self) -> BTreeMap<String, String> {
        self.values
    }

    /// It holds on the paths of `conditions`. Those of `prefixes` can follow any schedule, and so it may hold there or not.
    pub fn any_of(&mut self, conditions: &[Condition], prefixes: &[Condition]) -> String {
        let paths = conditions
            .iter()
            .map(|each| (&each[..], true))
            .chain(prefixes.iter().map(|each| (&each[..], false)));
        let term = self.union(paths.collect()).unwrap_or(Term::TRUE);
        let text = self.expression(term);
        match text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            Some(inner) if self.is_bracketed(term) => inner.to_owned(),
            _ => text,
        }
    }

    fn is_bracketed(&self, term: Term) -> bool {
        !matches!(self.sliced.machine.tables.symbols.terms.node(term), Node::Resize { .. })
    }

    /// The paths are those of one tree of decisions, each with whether it matters. A decision goes if both its ways
    /// lead to the same, if one of them does not matter, or if it follows from the later ones.
    fn union(&mut self, mut paths: Vec<(&[Decision], bool)>) -> Option<Term> {
        if let Some(matters) =
            paths.iter().filter(|path| path.0.is_empty()).map(|path| path.1).max()
        {
            return matters.then_some(Term::TRUE);
        }
        let mut whole = paths.is_empty().then_some(Term::FALSE);
        while let Some(term) = paths.first().map(|path| path.0[0].term) {
            let ways = [0, 1].map(|value| {
                let taken =
                    paths.iter().filter(|path| (path.0[0].term, path.0[0].value) == (term, value));
                self.union(taken.map(|path| (&path.0[1..], path.1)).collect())
            });
            paths.retain(|path| path.0[0].term != term);
            let part = match ways {
                [Some(otherwise), Some(then)] => Some(self.choice(term, then, otherwise)),
                [one, other] => one.or(other),
            };
            let terms = &mut self.sliced.machine.tables.symbols.terms;
            whole = whole.into_iter().chain(part).reduce(|a, b| terms.or(a, b));
        }
        whole
    }

    fn choice(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        let negated = self.sliced.machine.tables.symbols.terms.not(condition);
        if then == otherwise {
            return then;
        }
        let [then, otherwise] =
            [(condition, then, otherwise), (negated, otherwise, then)].map(|(own, rest, other)| {
                let is_needless = other == Term::TRUE
                    || rest == Term::FALSE
                    || (rest != Term::TRUE && self.sliced.implies(rest, own));
                if is_needless {
                    rest
                } else {
                    self.sliced.machine.tables.symbols.terms.and(own, rest)
                }
            });
        self.sliced.machine.tables.symbols.terms.or(then, otherwise)
    }

    fn text(&mut self, term: Term) -> String {
        if let Some(known) = self.texts.get(&term) {
            return known.clone();
        }
        let mut text = self.expression(term);
        if text.len() > LONGEST_PART {
            text = self.define("part", text);
        }
        self.texts.insert(term, text.clone());
        text
    }

    fn define(&mut self, stem: &str, meaning: String) -> String {
        let mut names =
            std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}_{number}")));
        let name =
            names.find(|name| !self.values.contains_key(name)).expect("there is no last number");
        self.values.insert(name.clone(), meaning);
        name
    }

    fn expression(&mut self, term: Term) -> String {
        let terms = &self.sliced.machine.tables.symbols.terms;
        let (atom, is_positive) = terms.literal(term);
        match terms.node(atom).clone() {
            Node::Constant { bits: 1, value } => (value == 1).to_string(),
            Node::Constant { bits, value } => sign_extend(value, bits).to_string(),
            Node::Compare(relation, a, b) => {
                let sign = match (relation, is_positive) {
                    (Relation::Equal, true) => "==",
                    (Relation::Equal, false) => "!=",
                    (_, true) => "<",
                    (_, false) => ">=",
                };
                let is_turned = relation == Relation::Equal && terms.as_constant(a).is_some();
                let (a, b) = if is_turned { (b, a) } else { (a, b) };
                self.binary(a, sign, b, relation == Relation::UnsignedLess)
            }
            Node::And(a, b) if is_positive => self.binary(a, "&&", b, false),
            Node::And(a, b) => {
                let [a, b] = [a, b].map(|part| self.sliced.machine.tables.symbols.terms.not(part));
                self.binary(a, "||", b, false)
            }
            _ if !is_positive => format!("!{}", self.text(atom)),
            Node::Arith(op, a, b) => self.binary(
                a,
                sign_of(op),
                b,
                matches!(op, Arith::UDiv | Arith::URem | Arith::LShr),
            ),
            Node::Resize { value, bits, signed } => {
                format!("({}int{bits}_t){}", if signed { "" } else { "u" }, self.text(value))
            }
            Node::Choice(arms) => {
                let (last, others) = arms.split_last().expect("a choice has arms");
                let others = String::from_iter(
                    others
                        .iter()
                        .map(|arm| format!("{} ? {} : ", self.text(arm.0), self.text(arm.1))),
                );
                format!("({others}{})", self.text(last.1))
            }
            _ => self.texts.get(&atom).cloned().unwrap_or_else(|| self.variable(atom)),
        }
    }

    fn binary(&mut self, a: Term, sign: &str, b: Term, is_unsigned: bool) -> String {
        let bits = self.sliced.machine.tables.symbols.terms.bits(a);
        let cast = if is_unsigned { format!("(uint{bits}_t)") } else { String::new() };
        format!("({cast}{} {sign} {cast}{})", self.text(a), self.text(b))
    }

    fn variable(&mut self, term: Term) -> String {
        let program = self.sliced.machine.image.program;
        let describer = |function| Describer {
            program,
            function: self.sliced.machine.image.code.function(function),
        };
        let at = |(function, value)| {
            let point = self.sliced.machine.image.point((function, value));
            format!("at line {} of `{}`", point.line, program.name(function))
        };
        let (source, meaning) = match self.sliced.name_of(term) {
            Some(Name::Result(site @ (function, value))) => {
                let (describer, operand) = (describer(function), Operand::Value(value));
                let what = match *describer.function.op(value) {
                    Op::Call { callee: Operand::Symbol(callee, _), .. } => {
                        format!("what `{}` gives {}", program.name(callee), at(site))
                    }
                    Op::Param(_) => format!("an argument of `{}`", program.name(function)),
                    Op::Phi(_) => format!("what a loop of `{}` leaves", program.name(function)),
                    _ => format!("what is read or worked out {}", at(site)),
                };
                (describer.value(operand), what)
            }
            Some(Name::Register((function, value))) => {
                let source = describer(function).value(Operand::Value(value));
                (
                    source,
                    format!("a variable of `{}` when the epoch begins", program.name(function)),
                )
            }
            Some(Name::Memory(function, pointer, size)) => {
                let source = describer(function).place(pointer, size);
                (
                    source.clone(),
                    format!("`{}` when the epoch begins", source.as_deref().unwrap_or("memory")),
                )
            }
            Some(Name::Way(site)) => {
                (Some("way".to_owned()), format!("which way the call {} goes", at(site)))
            }
            None => (None, "a value that is not followed".to_owned()),
        };
        let words = source
            .iter()
            .flat_map(|source| source.split(|each: char| !each.is_alphanumeric() && each != '_'));
        let stem = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
        let name = self.define(if stem.is_empty() { "value" } else { &stem }, meaning);
        self.texts.insert(term, name.clone());
        name
    }
}

fn sign_of(op: Arith) -> &'static str {
    match op {
        Arith::Add => "+",
        Arith::Sub => "-",
        Arith::Mul => "*",
        Arith::UDiv | Arith::SDiv => "/",
        Arith::URem | Arith::SRem => "%",
        Arith::Shl => "<<",
        Arith::LShr | Arith::AShr => ">>",
        Arith::And => "&",
        Arith::Or => "|",
        Arith::Xor => "^",
    }
}
