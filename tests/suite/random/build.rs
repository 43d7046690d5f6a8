//! Makes a model of a plan, with some actors in Lua and the others in Rust.

use tryst::{Actor, Choice, Kind, Kinds, Loader, Model, Policy, Proposal, Result, Value, bail};
use tryst_common::mapping::{Constraint, EventRef, Rule};
use tryst_common::model::{ChannelKind, Side, UNBOUNDED};
use tryst_runtime::model::ModelInternals;

use super::plan::{EVENTS, Last, MODULUS, Op, Plan, Program, actor_name, mix};

pub fn model(plan: &Plan) -> Model {
    let mut text = format!("[model]\nseed = {}\nresolution = 1\n", plan.seed);
    text.extend(plan.stop_time.map(|time| format!("stop_time = {time}\n")));
    text.extend(plan.iterations.map(|limit| format!("iterations = {limit}\n")));
    let mut kinds = Kinds::builtin();
    for (number, program) in plan.actors.iter().cloned().enumerate() {
        let name = actor_name(number);
        let body = if program.in_lua {
            format!("code = '''{}'''", lua(&program))
        } else {
            format!("kind = '{name}'")
        };
        text += &format!("[actors.{name}]\nstops = {}\n{body}\n", program.last == Last::Stop);
        text.extend(plan.islands.as_ref().map(|islands| format!("node = {}\n", islands[number])));
        kinds = kinds.with(Kind::new(&name, move |actor| interpret(actor, program.clone())).saves_state());
    }
    for channel in &plan.channels {
        let [from, to] = channel.ends.map(|(actor, port)| format!("{}.{port}", actor_name(actor)));
        let kind = match channel.kind {
            ChannelKind::Rendezvous => String::new(),
            ChannelKind::Buffer { capacity: UNBOUNDED } => "capacity = inf".to_owned(),
            ChannelKind::Buffer { capacity } => format!("capacity = {capacity}"),
            ChannelKind::Link { latency, .. } => format!("latency = {}", latency.exact().ticks),
        };
        text += &format!("[[channels]]\nfrom = '{from}'\nto = '{to}'\n{kind}\n");
    }
    let mut model = Loader::text(text).kinds(kinds).load().unwrap();
    let spec = model.spec_mut();
    spec.fuel = plan.fuel;
    for line in &plan.mapping {
        let events = line.map(|(actor, event)| EventRef { actor: actor as u32, event: EVENTS[event].into() });
        spec.mapping.push(Constraint {
            rule: Rule::Together,
            events: events.into(),
            terms: None,
            declared: Default::default(),
        });
    }
    model
}

fn lua(program: &Program) -> String {
    let terms = |timeout: Option<u64>, priority: bool| {
        let policy = if priority { "priority" } else { "fair" };
        format!(
            "policy = '{policy}', timeout = {}",
            timeout.map_or("nil".to_owned(), |ticks| ticks.to_string())
        )
    };
    let ops = program.ops.iter().map(|(op, recorded)| {
        let code = match op {
            Op::Plain(target) if target.side == Side::Send => format!("send('{}', seen)", target.name()),
            Op::Plain(target) => format!("mix(recv('{}'))", target.name()),
            Op::Choose { branches, timeout, priority } => {
                let branches = branches.iter().map(|(target, divisor)| {
                    let action = if target.side == Side::Send { "value = seen, send" } else { "recv" };
                    format!("{{{action} = '{}', when = seen % {divisor} ~= 0}}, ", target.name())
                });
                format!("mix(choose{{ {}{} }}) mix(remaining())", branches.collect::<String>(), terms(*timeout, *priority))
            }
            Op::Propose { events, timeout, priority, several } => {
                let events = events.iter().map(|event| {
                    let with = event.with.map_or("nil".to_owned(), |actor| format!("'{}'", actor_name(actor)));
                    format!("{{'{}', after = {}, mapped = {}, with = {with}}}, ", EVENTS[event.name], event.after, event.mapped)
                });
                let (events, terms) = (events.collect::<String>(), terms(*timeout, *priority));
                format!("notified(propose{{ {events}value = seen, several = {several}, {terms} }}) mix(remaining())")
            }
            Op::Delay(ticks) => format!("delay({ticks})"),
            Op::WaitForDeadlock => "wait_for_deadlock()".to_owned(),
            Op::Observe => "observe('seen', seen) level('held', seen)".to_owned(),
        };
        format!("function() {code} mix(now()) {} end,\n", if *recorded { "record('seen', seen)" } else { "" })
    });
    let last = match program.last {
        Last::Return => "",
        Last::Stop => "stop()",
        Last::Fail => "error('planned')",
    };
    format!(
        "local seen = 1
        local function mix(...)
          for _, news in pairs{{...}} do seen = (seen * 31 + math.tointeger(news) + 7) % {MODULUS} end
        end
        local function notified(names, values, partners)
          if type(names) ~= 'table' then names, values, partners = {{names}}, {{values}}, {{partners}} end
          for n, event in ipairs(names) do mix(#event, values[n], partners[n] and tonumber(partners[n]:sub(2))) end
        end
        local ops = {{ {} }}
        for _ = 1, {} do ops[seen % #ops + 1]() end {last} ",
        ops.collect::<String>(),
        program.steps
    )
}

async fn interpret(mut actor: Actor, program: Program) -> Result<()> {
    let mut place = actor.restored()?.unwrap_or((0, 1));
    while let Err(error) = take_steps(&mut actor, &program, &mut place).await {
        actor.save(error, &place)?;
    }
    Ok(())
}

/// `place` has the number of steps taken, and what the actor has seen.
async fn take_steps(actor: &mut Actor, program: &Program, place: &mut (usize, i64)) -> Result<()> {
    let policy = |priority: bool| if priority { Policy::Priority } else { Policy::Fair };
    while place.0 < program.steps as usize {
        let mut seen = place.1;
        let (op, recorded) = &program.ops[seen as usize % program.ops.len()];
        let mut news = Vec::new();
        match op {
            Op::Plain(target) if target.side == Side::Send => actor.send(&target.name(), seen).await?,
            Op::Plain(target) => {
                let (value, lane) = actor.recv_numbered(&target.name()).await?;
                news = vec![value.as_int(), Some(lane as i64)];
            }
            Op::Choose { branches, timeout, priority } => {
                let names: Vec<_> = branches.iter().map(|(target, _)| target.name()).collect();
                let mut choice =
                    Choice::new().timeout(timeout.map(|ticks| ticks as f64)).policy(policy(*priority));
                for ((target, divisor), name) in branches.iter().zip(&names) {
                    choice =
                        if target.side == Side::Send { choice.send(name, seen) } else { choice.recv(name) };
                    choice = choice.when(seen % divisor != 0);
                }
                if let Some(chosen) = actor.choose(choice).await? {
                    news = vec![
                        Some(chosen.branch as i64 + 1),
                        chosen.value.as_int(),
                        Some(chosen.channel as i64),
                    ];
                }
                news.push(Some(actor.remaining() as i64));
            }
            Op::Propose { events, timeout, priority, several } => {
                let partners: Vec<_> = events.iter().map(|event| event.with.map(actor_name)).collect();
                let mut proposal = Proposal::new().value(seen).several(*several).policy(policy(*priority));
                for (event, with) in events.iter().zip(&partners) {
                    proposal = proposal.event(EVENTS[event.name]).after(event.after as f64);
                    proposal = proposal.mapped(event.mapped).with(with.as_deref());
                }
                for notified in actor.propose(proposal.timeout(timeout.map(|ticks| ticks as f64))).await? {
                    let partner = notified.partner.and_then(|name| name[1..].parse().ok());
                    news.extend([Some(notified.event.len() as i64), notified.value.as_int(), partner]);
                }
                news.push(Some(actor.remaining() as i64));
            }
            Op::Delay(ticks) => actor.delay(*ticks as f64).await?,
            Op::WaitForDeadlock => actor.wait_for_deadlock().await?,
            Op::Observe => {
                actor.observe("seen", seen as f64).and_then(|()| actor.level("held", seen as f64))?
            }
        }
        seen = news.into_iter().flatten().chain([actor.now() as i64]).fold(seen, mix);
        *place = (place.0 + 1, seen);
        if *recorded {
            actor.record("seen", Value::Int(seen)).await?;
        }
    }
    match program.last {
        Last::Return => Ok(()),
        Last::Stop => actor.stop().await,
        Last::Fail => bail!("planned"),
    }
}
