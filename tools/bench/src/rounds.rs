//! Compares two contestants round by round, since a machine's speed drifts more than they may differ.

/// The speedups that may be a tie. A wider gap is a loss, however noisy its samples are.
pub const CLOSE: std::ops::Range<f64> = 0.95..1.0;
/// How rarely equal contestants may lose as many rounds before the loss counts as real.
const CHANCE: f64 = 0.05;

/// A process's luck with its threads and heap can reverse a gap of this factor.
const WITHIN_LUCK: f64 = 1.5;

/// Of an even number, the geometric mean of the middle two, which favours neither side of a ratio.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(match values.len() % 2 {
        0 => (upper * values[values.len() / 2 - 1]).sqrt(),
        _ => upper,
    })
}

/// The median of each round's ratio.
pub fn ratio(numerators: &[f64], denominators: &[f64]) -> Option<f64> {
    let ratios = numerators.iter().zip(denominators).map(|(a, b)| a / b);
    median(ratios.filter(|ratio| ratio.is_finite() && *ratio > 0.0))
}

/// Whether the two are so close that one pair of processes cannot settle the row.
pub fn needs_rematch(ours: &[f64], theirs: &[f64]) -> bool {
    ratio(theirs, ours).is_some_and(|speedup| speedup.max(speedup.recip()) < WITHIN_LUCK)
}

/// Whether `ours` took longer than `theirs` in more rounds than chance explains.
pub fn loses(ours: &[f64], theirs: &[f64]) -> bool {
    let rounds = ours.iter().zip(theirs);
    let (count, won) = (rounds.len(), rounds.filter(|(a, b)| a <= b).count());
    // The logarithm of the chance of exactly `wins`, which itself underflows in a long run.
    let mut log_chance = count as f64 * 0.5f64.ln();
    let mut at_most = 0.0;
    for wins in 0..=won {
        at_most += log_chance.exp();
        log_chance += ((count - wins) as f64 / (wins + 1) as f64).ln();
    }
    // Too few rounds can show no loss, and so no tie either.
    at_most < CHANCE || 0.5f64.powf(count as f64) >= CHANCE
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loses_with(won: usize, count: usize) -> bool {
        let ours: Vec<_> = (0..count).map(|round| f64::from(round >= won)).collect();
        loses(&ours, &vec![0.5; count])
    }

    #[test]
    fn the_limits_are_those_of_the_binomial_distribution() {
        for (count, most_wins) in [(5, 0), (10, 1), (20, 5), (100, 41), (2000, 962)] {
            assert!(loses_with(most_wins, count), "{count}");
            assert!(!loses_with(most_wins + 1, count), "{count}");
        }
    }

    #[test]
    fn a_slow_spell_that_ends_within_a_round_does_not_decide_the_ratio() {
        let (ours, theirs) = ([16.0, 16.0, 16.0, 8.0, 8.0], [20.0, 20.0, 10.0, 10.0, 10.0]);
        assert_eq!(ratio(&theirs, &ours), Some(1.25));
    }

    #[test]
    fn an_even_number_of_rounds_favours_nobody() {
        assert_eq!(ratio(&[1.0, 2.0], &[2.0, 1.0]), Some(1.0));
    }

    #[test]
    fn narrow_wins_and_losses_alike_are_played_again() {
        for (gap, is_narrow) in [(1.0, true), (1.4, true), (1.6, false)] {
            assert_eq!(needs_rematch(&[1.0], &[gap]), is_narrow);
            assert_eq!(needs_rematch(&[gap], &[1.0]), is_narrow);
        }
        assert!(!needs_rematch(&[1.0], &[]));
    }

    #[test]
    fn a_short_run_gives_no_tie() {
        assert!(loses_with(1, 4));
    }
}
