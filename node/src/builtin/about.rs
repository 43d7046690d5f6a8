//! What `tryst kinds` says of each built-in kind.

pub fn about(kind: &str) -> &'static str {
    match kind {
        "source" => "Waits a period and sends a number, the time or one of its values, again and again.",
        "player" => "Sends the values of a CSV file, each at its time.",
        "clock" => "Sends the time after each period.",
        "sink" => "Takes values, and observes them or their age.",
        "relay" => "Passes values on, after a delay if it has one.",
        "queue" => "Holds values in order. When it is full it blocks or drops.",
        "server" => "Serves one value at a time.",
        "merge" => "Passes on values from any channel of its input.",
        "router" => "Sends each value on one channel of its output.",
        "mesh_router" => "A router of a network-on-chip, with XY routing, credits and random traffic.",
        "barrier" => "Takes from all its inputs in one step, and sends on all its outputs in another.",
        "pool" => "Lends out values, and takes them back.",
        "processor" => "Runs the firings that are mapped to it, under a scheduling policy.",
        "bus" => "Carries the sends that are mapped to it.",
        "memory" => "Serves the accesses that are mapped to it.",
        "periodic" => "A task that releases a job every period.",
        "sporadic" => "A task that releases jobs at least a gap apart.",
        "resource" => "Slots for the actors that name it in `uses`.",
        "container" => "A continuous amount for the actors that name it in `uses`.",
        "store" => "Items for the actors that name it in `uses`.",
        _ => "",
    }
}
