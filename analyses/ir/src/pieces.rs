//! Joins the pieces of one unit, each of which has the bodies of some of its functions.
//!
//! All pieces start with the same symbols, and the first defines the variables. Each has tables of its own
//! for the rest, which are put end to end. The linker later drops the entries that are there twice.

use crate::renumber::Numbers;
use crate::{Definition, Id, LayoutId, Location, LocationId, Program, Shape, StringId, SymbolId};

/// How far the entries of a piece move.
struct Shift {
    common_symbols: usize,
    symbols: usize,
    layouts: usize,
    locations: usize,
    strings: usize,
}

impl Numbers for Shift {
    fn symbol(&self, old: SymbolId) -> (SymbolId, i64) {
        let own = old.index().checked_sub(self.common_symbols);
        (own.map_or(old, |index| SymbolId::new(self.symbols + index)), 0)
    }

    fn layout(&self, old: LayoutId) -> LayoutId {
        LayoutId::new(self.layouts + old.index())
    }

    fn location(&self, old: LocationId) -> LocationId {
        LocationId::new(self.locations + old.index())
    }

    fn string(&self, old: StringId) -> StringId {
        StringId::new(self.strings + old.index())
    }
}

impl Program {
    /// Takes in the functions of a piece that has its first `common_symbols` in common with this one.
    pub fn add_piece(&mut self, piece: Self, common_symbols: usize) {
        let shift = Shift {
            common_symbols,
            symbols: self.symbols.len(),
            layouts: self.layouts.len(),
            locations: self.locations.len(),
            strings: self.strings.len(),
        };
        for (mut symbol, index) in piece.symbols.into_values().into_iter().zip(0..) {
            if index >= common_symbols {
                self.symbols.push(symbol);
            } else if let Definition::Function(function) = &mut symbol.definition {
                shift.renumber(function);
                self.symbols[SymbolId::new(index)] = symbol;
            }
        }
        for mut layout in piece.layouts.into_values() {
            match &mut layout.shape {
                Shape::Scalar(_) | Shape::Opaque => {}
                Shape::Array { element, .. } => *element = shift.layout(*element),
                Shape::Struct { name, fields, .. } => {
                    *name = name.map(|name| shift.string(name));
                    for field in fields {
                        field.layout = shift.layout(field.layout);
                        field.name = field.name.map(|name| shift.string(name));
                    }
                }
            }
            self.layouts.push(layout);
        }
        for at in piece.locations.into_values() {
            self.locations.push(Location {
                file: shift.string(at.file),
                function: shift.string(at.function),
                inlined_at: at.inlined_at.map(|call| shift.location(call)),
                receiver: at.receiver.map(|text| shift.string(text)),
                ..at
            });
        }
        piece.strings.into_values().into_iter().for_each(|text| _ = self.strings.push(text));
        self.interface.signatures.extend(piece.interface.signatures);
        for (name, record) in piece.interface.records {
            self.interface.records.entry(name).or_insert(record);
        }
    }
}
