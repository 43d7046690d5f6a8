//! Solves the balance equations of synchronous dataflow.

/// The most firings of one actor in one firing of its composite.
pub const MOST_REPETITIONS: u64 = 1_000_000;

/// A channel between two actors.
#[derive(Clone, Copy)]
pub struct Edge {
    pub from: usize,
    /// The values that one firing of `from` sends on it.
    pub sent: u64,
    pub to: usize,
    /// The values that one firing of `to` takes from it.
    pub taken: u64,
}

/// What to tell the user if [`solve`] finds no solution.
pub fn failure() -> String {
    format!(
        "the rates under this director do not balance, or need over {MOST_REPETITIONS} firings of an actor"
    )
}

/// For each actor, `factor` times the least number of firings that leaves every edge with as many values as
/// before.
///
/// Returns `None` if there are no such numbers, or one is above [`MOST_REPETITIONS`].
pub fn solve(actor_count: usize, edges: &[Edge], factor: u64) -> Option<Vec<u64>> {
    // For each actor: a neighbour, the actor's own rate on the edge between them, and the neighbour's.
    let mut neighbours = vec![Vec::new(); actor_count];
    for &Edge { from, sent, to, taken } in edges {
        neighbours[from].push((to, sent, taken));
        neighbours[to].push((from, taken, sent));
    }
    let bounded = |firings: u64| (firings <= MOST_REPETITIONS).then_some(firings);

    // Each connected part is searched breadth first. 0 firings marks an actor that has not been reached.
    let mut firings = vec![0u64; actor_count];
    for start in 0..actor_count {
        if firings[start] > 0 {
            continue;
        }
        firings[start] = 1;
        let mut reached = vec![start];
        let mut next = 0;
        while let Some(&actor) = reached.get(next) {
            next += 1;
            for &(other, own_rate, other_rate) in &neighbours[actor] {
                let moved = firings[actor].checked_mul(own_rate)?;
                if firings[other] > 0 {
                    if firings[other].checked_mul(other_rate)? != moved {
                        return None;
                    }
                    continue;
                }
                // If the neighbour would need a fraction of a firing, all that was reached so far fires more
                // often.
                let divisor = greatest_common_divisor(moved, other_rate);
                let scale = other_rate / divisor;
                if scale > 1 {
                    for &known in &reached {
                        firings[known] = bounded(firings[known].checked_mul(scale)?)?;
                    }
                }
                firings[other] = bounded(moved / divisor)?;
                reached.push(other);
            }
        }
    }
    firings.into_iter().map(|least| bounded(least.checked_mul(factor)?)).collect()
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
