//! Small random models, whose actors each keep a number that depends on all that they have received, and in which order.

use fastrand::Rng;

/// An actor's number is below this.
pub const MODULUS: u32 = 7;

pub struct Wire {
    pub from: usize,
    pub to: usize,
    /// 0 for a rendezvous.
    pub capacity: u32,
}

/// A send or a receive on the wire at a position.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub wire: usize,
    pub is_send: bool,
}

pub enum Statement {
    Plain(Transfer),
    Choose(Vec<Transfer>),
    /// Adds 1 or 3 to the number.
    Either,
    /// Only if the number is odd.
    IfOdd(Transfer),
}

/// What both tryst and spin can say.
pub struct Program {
    pub wires: Vec<Wire>,
    /// By actor.
    pub bodies: Vec<Vec<Statement>>,
}

impl Program {
    pub fn new(random: &mut Rng) -> Self {
        let actors = random.usize(3..=4);
        let mut wires = Vec::new();
        for from in (0..actors).chain([0, 1]).take(actors + random.usize(..=2)) {
            let to = (from + random.usize(1..actors)) % actors;
            wires.push(Wire { from, to, capacity: [0, 0, 1, 2][random.usize(..4)] });
        }
        let body = |actor| {
            let ends = wires.iter().enumerate().filter(|(_, wire)| wire.from == actor || wire.to == actor);
            let mut ends: Vec<_> =
                ends.map(|(wire, own)| Transfer { wire, is_send: own.from == actor }).collect();
            let statement = |_| {
                random.shuffle(&mut ends);
                match random.u8(..10) {
                    0 | 1 => Statement::Plain(ends[0]),
                    2 => Statement::IfOdd(ends[0]),
                    3 => Statement::Either,
                    // A choice among sends on buffers rules out the reduction of orders, so most have none.
                    4 => Statement::Choose(ends.clone()),
                    _ => {
                        let is_simple = |end: &Transfer| !end.is_send || wires[end.wire].capacity == 0;
                        let simple: Vec<_> = ends.iter().copied().filter(is_simple).collect();
                        if simple.is_empty() { Statement::Plain(ends[0]) } else { Statement::Choose(simple) }
                    }
                }
            };
            (0..3).map(statement).collect()
        };
        let bodies = (0..actors).map(body).collect();
        Self { wires, bodies }
    }
}

impl Transfer {
    fn lua(self) -> String {
        let Self { wire, is_send } = self;
        if is_send {
            format!("idle() send('w{wire}', x)")
        } else {
            format!("idle() mix(recv('w{wire}') + {wire})")
        }
    }
}

impl Statement {
    /// `options` go into a choice. The script must define `x` and `mix`, as [`PRELUDE`] does.
    pub fn lua(&self, options: &str) -> String {
        match self {
            Self::Plain(transfer) => transfer.lua(),
            Self::Either => format!("x = (x + either(1, 3)) % {MODULUS}"),
            Self::IfOdd(transfer) => format!("if x % 2 == 1 then {} end", transfer.lua()),
            Self::Choose(transfers) => {
                let branch = |&Transfer { wire, is_send }| {
                    if is_send {
                        format!("{{send = 'w{wire}', value = x}},")
                    } else {
                        format!("{{recv = 'w{wire}'}},")
                    }
                };
                let branches: String = transfers.iter().map(branch).collect();
                format!(
                    "do idle() local branch, value = choose{{ {branches} {options} }} mix((branch or 0) + (value or 0)) end"
                )
            }
        }
    }
}

/// It needs `x`.
pub const PRELUDE: &str = "local function mix(value) x = (3 * x + value) % 7 end";

impl Wire {
    /// `keys` are those of its kind.
    pub fn toml(&self, position: usize, keys: &str) -> String {
        format!(
            "[[channels]]\nfrom = 'a{}.w{position}'\nto = 'a{}.w{position}'\n{keys}\n",
            self.from, self.to
        )
    }
}
