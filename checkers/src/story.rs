//! What a rule is given to word a finding.

/// Gives a finding's message, and the hint at its fix.
pub(crate) type Describe = fn(&Story<'_>) -> (String, String);

/// The words that a message is made of. Names come with their quotes.
pub(crate) struct Story<'a> {
    /// The pointer at the sink, or else "a pointer".
    pub pointer: &'a str,
    /// What the source frees or writes, or else "it".
    pub object: &'a str,
    pub source_thread: &'a str,
    pub sink_thread: &'a str,
    /// Whether the source is a store, rather than how the memory started out.
    pub is_stored: bool,
    /// What the sink reads or writes, or the lock or its kin that it is on.
    pub place: &'a str,
    /// The lock that the fault is about besides, with the thread that holds it.
    pub held: Option<(&'a str, &'a str)>,
    /// Whether the source writes, and whether the sink does.
    pub writes: [bool; 2],
}
