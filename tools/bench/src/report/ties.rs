//! Tells a loss from noise, by a sign test on the rounds that two contestants took turns in.

/// The speedups that may be a tie. A wider gap is a loss, however noisy its samples are.
pub const CLOSE: std::ops::Range<f64> = 0.95..1.0;
/// How rarely equal contestants may lose as many rounds before the loss counts as real.
const CHANCE: f64 = 0.05;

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
    fn a_short_run_gives_no_tie() {
        assert!(loses_with(1, 4));
    }
}
