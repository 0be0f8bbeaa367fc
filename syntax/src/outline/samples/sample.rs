use shop::needle;

const LIMIT: u32 = 10;

/// A card.
#[derive(Debug)]
pub struct Card<T> {
    pub number: T, // needle
    expiry: u32,
}

enum State {
    Open,
    Paid { at: u64 },
}

pub trait Gateway {
    type Reply;
    fn send(&self) -> Self::Reply;
}

impl<T> Payable for Card<T> {
    /// Charges.
    #[inline]
    fn charge(
        &self,
        amount: u32,
    ) -> bool {
        let local = needle("needle");
        local > amount
    }
}

macro_rules! audit {
    () => {};
}

mod inner {
    pub fn needle() {}
}
