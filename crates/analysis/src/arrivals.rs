//! How closely the releases of a task can follow each other.

/// A time in ticks.
pub type Time = i128;

/// Releases that are at least `period` apart before each is delayed by up to `jitter`, and never closer than `spacing`.
#[derive(Clone, Copy)]
pub struct Stream {
    pub period: Time,
    pub jitter: Time,
    pub spacing: Time,
}

impl Stream {
    /// The most releases in a stretch of this length that includes its start and not its end.
    fn most_within(self, length: Time) -> Time {
        let by_period = (length + self.jitter + self.period - 1) / self.period;
        if self.spacing > 0 { by_period.min((length + self.spacing - 1) / self.spacing) } else { by_period }
    }

    /// The least time from one release to the one that comes `number` later.
    fn earliest(self, number: Time) -> Time {
        (number * self.period - self.jitter).max(number * self.spacing)
    }
}

/// All that releases one task.
#[derive(Clone, Default)]
pub struct Arrivals(pub Vec<Stream>);

impl Arrivals {
    /// The most releases in a stretch of this length that includes its start and not its end.
    pub fn most_within(&self, length: Time) -> Time {
        if length <= 0 { 0 } else { self.0.iter().map(|stream| stream.most_within(length)).sum() }
    }

    /// Releases in a tick, in the long run.
    pub fn rate(&self) -> f64 {
        self.0.iter().map(|stream| 1.0 / stream.period.max(stream.spacing) as f64).sum()
    }

    /// The times of the releases when they come as early as they can, from 0 on.
    pub fn densest(&self) -> impl Iterator<Item = Time> {
        let mut counts = vec![0; self.0.len()];
        std::iter::from_fn(move || {
            let (stream, count) =
                self.0.iter().zip(&mut counts).min_by_key(|(stream, count)| stream.earliest(**count))?;
            *count += 1;
            Some(stream.earliest(*count - 1))
        })
    }
}
