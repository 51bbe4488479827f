//! Guesses which piece a model needs next, from the order in which it has needed them.

use std::collections::HashMap;

pub(super) struct Order {
    /// The streamed pieces, ascending: the guess until the model has shown its own order.
    declared: Vec<usize>,
    /// What last followed a piece.
    after_one: HashMap<usize, usize>,
    /// What last followed two in a row. This tells apart the uses of a tied weight.
    after_two: HashMap<[usize; 2], usize>,
    last_two: [usize; 2],
}

impl Order {
    pub fn new(declared: Vec<usize>) -> Self {
        Self {
            declared,
            after_one: HashMap::new(),
            after_two: HashMap::new(),
            last_two: [usize::MAX; 2],
        }
    }

    /// Notes that the model needs this piece now.
    pub fn note(&mut self, piece: usize) {
        self.after_one.insert(self.last_two[1], piece);
        self.after_two.insert(self.last_two, piece);
        self.last_two = [self.last_two[1], piece];
    }

    /// What it will need once it has also had the `queued` pieces.
    pub fn guess(&self, queued: impl Iterator<Item = usize>) -> usize {
        let two @ [_, last] = queued.fold(self.last_two, |[_, last], piece| [last, piece]);
        let seen = self.after_two.get(&two).or(self.after_one.get(&last));
        seen.copied().unwrap_or_else(|| {
            let next = self.declared.partition_point(|&piece| piece <= last);
            self.declared[next % self.declared.len()]
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The wrong guesses in one pass.
    fn wrong_guesses(order: &mut Order, pass: &[usize]) -> usize {
        let mut is_wrong = |piece| {
            let guess = order.guess([].into_iter());
            order.note(piece);
            guess != piece
        };
        pass.iter().filter(|&&piece| is_wrong(piece)).count()
    }

    #[test]
    fn it_starts_from_the_declared_order_and_learns_another_with_a_tied_piece() {
        let mut order = Order::new(vec![1, 3, 4, 7]);
        assert_eq!(wrong_guesses(&mut order, &[1, 3, 4, 7, 1, 3, 4, 7]), 0);
        let pass = [7, 4, 3, 7, 1];
        assert!(wrong_guesses(&mut order, &pass.repeat(2)) > 0);
        assert_eq!(wrong_guesses(&mut order, &pass), 0);
        assert_eq!(order.guess([7, 4, 3, 7].into_iter()), 1);
    }
}
