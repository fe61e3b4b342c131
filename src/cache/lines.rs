//! Lets a verdict outlive an edit that only moves code up or down, as a new comment does.
//!
//! The analysis uses lines only to compare them and to name them. So it is given their *ranks* among the lines that
//! hold linked code, and what it gives back is translated. A comment changes no rank, and so not the key of the verdict:
//!
//! ```text
//! lines   12  13  20      after the edit   12  14  21
//! ranks    1   2   3                        1   2   3
//! ```

use std::collections::BTreeSet;

use canary_checkers::Outcome;
use canary_ir::{Definition, Id, Op, Operand, Program, Type};
use canary_models::{Models, Routine};
use rayon::prelude::*;

/// No line of a file is that far down, so a rank is known for one in the text of a finding.
const FIRST_RANK: u32 = 1_000_000_000;

/// The line that each rank stands for.
pub struct Lines(Vec<u32>);

/// `assert` passes its line to a function that only prints it and ends the process. That number becomes zero for good.
pub fn drop_from_assertions(program: &mut Program, models: &Models) {
    let fails =
        |name: &str| models.run(name).is_some_and(|run| run.computes == Some(Routine::Fail));
    let symbols =
        program.symbols.iter().filter(|(_, symbol)| !symbol.is_defined() && fails(&symbol.name));
    let failures = Vec::from_iter(symbols.map(|(id, _)| Operand::Symbol(id, 0)));
    program.symbols.values_mut().par_iter_mut().for_each(|symbol| {
        let Definition::Function(function) = &mut symbol.definition else { return };
        for inst in function.insts.values_mut().iter_mut().take_while(|_| !failures.is_empty()) {
            if let Op::Call { callee, arguments } = &mut inst.op
                && failures.contains(callee)
            {
                let numbers = arguments
                    .iter_mut()
                    .filter(|given| matches!(given, (Operand::Int(_), Type::Int(_))));
                numbers.for_each(|number| number.0 = Operand::Int(0));
            }
        }
    });
}

impl Lines {
    /// Puts ranks in the place of the program's lines. Zero, which marks code that the compiler made up, stays.
    pub fn take_from(program: &mut Program) -> Self {
        let mut of_file = vec![BTreeSet::new(); program.strings.len()];
        let places = program
            .locations
            .values()
            .chunk_by(|one, other| (one.file, one.line) == (other.file, other.line));
        for at in places.map(|same| same[0]).filter(|at| at.line > 0) {
            of_file[at.file.index()].insert(at.line);
        }
        let (mut lines, mut ranges) = (Vec::new(), Vec::new());
        for own in of_file {
            ranges.push(lines.len()..lines.len() + own.len());
            lines.extend(own);
        }
        for at in program.locations.values_mut().iter_mut().filter(|at| at.line > 0) {
            let own = ranges[at.file.index()].clone();
            let rank = own.start + lines[own].partition_point(|&line| line < at.line);
            at.line = FIRST_RANK + rank as u32;
        }
        Self(lines)
    }

    fn line(&self, rank: u32) -> u32 {
        let line = rank.checked_sub(FIRST_RANK).and_then(|index| self.0.get(index as usize));
        line.copied().unwrap_or(rank)
    }

    pub fn restore_program(&self, program: &mut Program) {
        program.locations.values_mut().iter_mut().for_each(|at| at.line = self.line(at.line));
    }

    pub fn restore(&self, outcome: &mut Outcome) {
        outcome.outline.change_lines(|rank| self.line(rank));
        for finding in outcome.all_findings() {
            finding.for_each_frame(&mut |frame| frame.line = self.line(frame.line));
            finding.for_each_text(&mut |text| *text = self.restore_text(text));
        }
    }

    fn restore_text(&self, text: &str) -> String {
        const BEFORE: &str = "at line ";
        let restore = |after: &str| {
            let rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
            match after[..after.len() - rest.len()].parse() {
                Ok(rank) if rank >= FIRST_RANK => format!("{BEFORE}{}{rest}", self.line(rank)),
                _ => format!("{BEFORE}{after}"),
            }
        };
        let mut parts = text.split(BEFORE);
        parts.next().map(str::to_owned).into_iter().chain(parts.map(restore)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rank_is_replaced_in_a_text() {
        let text = |line| format!("closure at line {line} reads 1000000001 at line 07, at line ");
        assert_eq!(Lines(vec![4, 9]).restore_text(&text(FIRST_RANK + 1)), text(9));
    }
}
