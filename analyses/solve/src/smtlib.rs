//! Prints a formula as SMT-LIB. Terms are named by their place in the formula, so that equal
//! formulas give equal text, whatever else their `Terms` holds.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter, Write};

use crate::{Arith, Bounds, Formula, Moment, Node, Relation, Term};

impl Display for Moment {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "O{}", self.0)
    }
}

pub struct Name<'a>(&'a Formula<'a>, Term);

impl Display for Name<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(formula, term) = *self;
        match *formula.terms.node(term) {
            Node::Constant { bits: 1, value } => write!(f, "{}", value == 1),
            Node::Constant { bits, value } => write!(f, "(_ bv{value} {bits})"),
            Node::Marked(inner, _) => formula.name(inner).fmt(f),
            Node::Not(inner) => write!(f, "(not {})", formula.name(inner)),
            Node::Before(a, b) => write!(f, "(< {a} {b})"),
            _ => write!(f, "t{}", formula.nodes.partition_point(|&other| other < term)),
        }
    }
}

impl Formula<'_> {
    pub(crate) fn name(&self, term: Term) -> Name<'_> {
        Name(self, term)
    }

    pub(crate) fn moments(&self) -> BTreeSet<Moment> {
        let ends = |&term: &Term| match *self.terms.node(term) {
            Node::Before(a, b) => Some([a, b]),
            _ => None,
        };
        self.nodes.iter().filter_map(ends).flatten().collect()
    }
}

/// Without numbers, each comparison is declared as a variable. The terms of the cube are asserted to have their values.
pub fn script(formula: &Formula<'_>, with_numbers: bool, cube: &[(Term, bool)]) -> String {
    let mut out = String::new();
    write_script(&mut out, formula, with_numbers, cube).expect("a string takes any text");
    out
}

/// Shared terms are bound by `let`, which Z3 reads in linear time, unlike a chain of `define-fun`.
fn write_script(
    out: &mut String,
    formula: &Formula<'_>,
    with_numbers: bool,
    cube: &[(Term, bool)],
) -> fmt::Result {
    for moment in formula.moments() {
        writeln!(out, "(declare-const {moment} Int)")?;
    }
    let (mut defined, is_kept) =
        (Vec::new(), |&term: &Term| with_numbers || formula.terms.bits(term) == 1);
    for term in formula.nodes.iter().copied().filter(is_kept) {
        match formula.terms.node(term) {
            Node::Compare(..) if !with_numbers => {
                writeln!(out, "(declare-const {} Bool)", formula.name(term))?
            }
            Node::Variable { bits, .. } => write_declaration(out, formula, term, *bits)?,
            Node::Constant { .. } | Node::Marked(..) | Node::Not(_) | Node::Before(..) => {}
            _ => defined.push(term),
        }
    }
    writeln!(out, "(assert")?;
    for &term in &defined {
        write!(out, " (let (({} ", formula.name(term))?;
        write_definition(out, formula, term)?;
        writeln!(out, "))")?;
    }
    write!(out, " (and true")?;
    for &term in formula.assertions {
        write!(out, "\n  {}", formula.name(term))?;
    }
    for &(term, value) in cube {
        write!(out, "\n  (= {} {value})", formula.name(term))?;
    }
    writeln!(out, "){})", ")".repeat(defined.len()))
}

fn write_declaration(out: &mut String, formula: &Formula<'_>, term: Term, bits: u8) -> fmt::Result {
    let (name, bounds) = (formula.name(term), formula.terms.bounds(term));
    if bits == 1 {
        return writeln!(out, "(declare-const {name} Bool)");
    }
    writeln!(out, "(declare-const {name} (_ BitVec {bits}))")?;
    if bounds != Bounds::full(bits) {
        let [low, high] =
            [bounds.low, bounds.high].map(|end| end.cast_unsigned() & (u64::MAX >> (64 - bits)));
        writeln!(
            out,
            "(assert (and (bvsle (_ bv{low} {bits}) {name}) (bvsle {name} (_ bv{high} {bits}))))"
        )?;
    }
    Ok(())
}

fn write_definition(out: &mut String, formula: &Formula<'_>, term: Term) -> fmt::Result {
    let name = |term| formula.name(term);
    match *formula.terms.node(term) {
        Node::And(a, b) => write!(out, "(and {} {})", name(a), name(b)),
        Node::Compare(relation, a, b) => {
            write!(out, "({} {} {})", relation_name(relation), name(a), name(b))
        }
        Node::Arith(op, a, b) => write!(out, "({} {} {})", arith_name(op), name(a), name(b)),
        Node::Resize { value, bits, signed } => match bits.checked_sub(formula.terms.bits(value)) {
            None => write!(out, "((_ extract {} 0) {})", bits - 1, name(value)),
            Some(extra) if signed => write!(out, "((_ sign_extend {extra}) {})", name(value)),
            Some(extra) => write!(out, "((_ zero_extend {extra}) {})", name(value)),
        },
        Node::Choice(ref arms) => {
            let (last, rest) = arms.split_last().expect("a choice has arms");
            for &(when, value) in rest {
                write!(out, "(ite {} {} ", name(when), name(value))?;
            }
            write!(out, "{}{}", name(last.1), ")".repeat(rest.len()))
        }
        _ => write!(out, "{}", name(term)),
    }
}

fn relation_name(relation: Relation) -> &'static str {
    match relation {
        Relation::Equal => "=",
        Relation::UnsignedLess => "bvult",
        Relation::SignedLess => "bvslt",
    }
}

fn arith_name(op: Arith) -> &'static str {
    match op {
        Arith::Add => "bvadd",
        Arith::Sub => "bvsub",
        Arith::Mul => "bvmul",
        Arith::UDiv => "bvudiv",
        Arith::SDiv => "bvsdiv",
        Arith::URem => "bvurem",
        Arith::SRem => "bvsrem",
        Arith::Shl => "bvshl",
        Arith::LShr => "bvlshr",
        Arith::AShr => "bvashr",
        Arith::And => "bvand",
        Arith::Or => "bvor",
        Arith::Xor => "bvxor",
    }
}
