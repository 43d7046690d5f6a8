//! Random tasks that contend, time out and are interrupted, at ports and at resources of both sorts.
//! Each counts what it takes and gives, so the end shows whether anything was lost or doubled.

use std::collections::BTreeMap;

use super::{check_across_nodes, model_count};
use crate::network::in_one_process;
use crate::support::{load_mapped, wires};

const CLIENT: &str = "
local far = rand.integer(0, 1) == 0
local slots = far and shared('slots') or resource('own_slots', { capacity = 2, preemptive = true })
local tank = far and shared('tank') or container('own_tank', { capacity = 6 })
local shelf = far and shared('shelf') or store('own_shelf', { capacity = 2 })
local bell, tasks = signal(), {}
local function patience() return rand.integer(0, 2) end
local function terms() return { timeout = patience(), priority = rand.integer(0, 2) } end
local function tally(what, amount) observe(what, amount) record(what, amount) end
local deeds = {
  function() if slots:occupy(patience(), terms()) then record('occupied') end end,
  function() local slot <close> = slots:acquire(terms()) delay(patience()) end,
  function() local n = rand.integer(1, 4) if tank:put(n, terms()) then tally('stock', n) end end,
  function() tally('stock', -(tank:get(rand.integer(1, 4), terms()) or 0)) end,
  function() local n = rand.integer(1, 99) if shelf:put(n, terms()) then tally('stock', n) end end,
  function() tally('stock', -(shelf:get{ timeout = patience(), where = function(n) return n % 2 == 0 end } or 0)) end,
  function()
    local n = rand.integer(1, 99)
    local branch, got = choose{ { get = shelf }, { get = tank, amount = 2 }, { recv = 'in' }, { send = 'out', value = n, when = n % 2 == 0 },
      { event = 'meet', value = n }, { wait = bell }, timeout = patience(), policy = n % 3 == 0 and 'priority' or 'fair' }
    if branch then record('branch' .. branch, got) tally('stock', ({ -(got or 0), -2, -(got or 0), n, (got or 0) - n, 0 })[branch]) end
  end,
  function() local other = rand.empirical(tasks) pcall(other.interrupt, other, 'poke') end,
  function() bell:set() bell = signal() wait_for_deadlock() end,
}
for n = 1, rand.integer(1, 4) do
  tasks[n] = spawn(function()
    for _ = 1, 25 do
      local ended, cause = try(rand.empirical(deeds))
      if not ended then record(cause == 'poke' and 'interrupted' or 'preempted') end
    end
  end)
end
join_all(tasks)
delay(1000 - now())
while available('in[1]') > 0 do tally('stock', -recv('in[1]')) end
assert(slots:count() == 0 and slots:queued() + tank:queued() + shelf:queued() == 0)
delay(1 + index)
tally('stock', -tank:get(tank:count()))
while shelf:count() > 0 do tally('stock', -shelf:get()) end
";

pub fn model(seed: u64) -> tryst::Model {
    let text = format!(
        "[model]\nseed = {seed}\nresolution = 1\n[actors.client]\ncount = 3\nuses = ['slots', 'tank', 'shelf']\ncode = '''{CLIENT}'''
        [actors.slots]\nkind = 'resource'\nparams = {{ capacity = 2, preemptive = true }}
        [actors.tank]\nkind = 'container'\nparams.capacity = 6\n[actors.shelf]\nkind = 'store'\nparams.capacity = 2{}",
        wires("client[i].out client[(i+1)%3].in each=3, client[i].out client[(i+2)%3].in each=3 latency=1")
    );
    let mapping = "client[0].meet client[1].meet\nclient[1].meet client[2].meet";
    load_mapped(&text, mapping, tryst::Kinds::builtin()).unwrap()
}

#[test]
fn random_tasks_lose_nothing_and_agree_everywhere() {
    let (models, mut seen) = (model_count() / 12, BTreeMap::<_, u64>::new());
    for seed in 0..models {
        let model = model(seed);
        let alone = in_one_process(&model);
        assert_eq!(alone.outcome.error, None, "model {seed}");
        assert_eq!((alone.outcome.time, alone.outcome.stats["stock"].sum()), (1003.0, 0.0), "model {seed}");
        check_across_nodes(&model, &alone, seed);
        alone.transcript.records.into_iter().for_each(|(_, _, name, _)| *seen.entry(name).or_default() += 1);
    }
    assert!(seen.len() == 10 && seen.values().all(|&count| count > models / 10), "{seen:?}");
}
