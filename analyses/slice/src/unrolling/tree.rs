//! A tree that grows at its leaves, with ancestors found in logarithmic time by skew-binary jumps.

#[derive(Clone, Copy)]
struct Links {
    parent: u32,
    jump: u32,
    depth: u32,
}

/// Node 0 is the root, and a node has a larger number than its parent.
pub struct Tree(Vec<Links>);

impl Default for Tree {
    fn default() -> Self {
        Self(vec![Links { parent: 0, jump: 0, depth: 0 }])
    }
}

impl Tree {
    fn links(&self, node: u32) -> Links {
        self.0[node as usize]
    }

    pub fn add(&mut self, parent: u32) -> u32 {
        let above = self.links(parent);
        let (once, twice) = (self.links(above.jump), self.links(self.links(above.jump).jump));
        let jump =
            if above.depth - once.depth == once.depth - twice.depth { once.jump } else { parent };
        self.0.push(Links { parent, jump, depth: above.depth + 1 });
        self.0.len() as u32 - 1
    }

    pub fn parent(&self, node: u32) -> u32 {
        self.links(node).parent
    }

    /// The highest of the node and its ancestors whose number is at least `lowest`.
    pub fn climb(&self, mut node: u32, lowest: u32) -> u32 {
        loop {
            let Links { parent, jump, .. } = self.links(node);
            if node == 0 || parent < lowest {
                return node;
            }
            node = if jump >= lowest { jump } else { parent };
        }
    }

    /// A node counts as its own ancestor.
    pub fn is_ancestor(&self, upper: u32, lower: u32) -> bool {
        upper <= lower && self.climb(lower, upper) == upper
    }

    pub fn common_ancestor(&self, mut a: u32, mut b: u32) -> u32 {
        while a != b {
            (a, b) = (a.min(b), a.max(b));
            b = self.parent(self.climb(b, a + 1));
        }
        a
    }
}
