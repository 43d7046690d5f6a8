//! The kinds `resource`, `container` and `store`, which actors share by naming them in `uses`.

use tryst_node::api::{Actor, Kind, ResourceSort, ResourceSpec};

pub fn resource() -> Kind {
    kind("resource", ResourceSort::Resource)
        .params(&["capacity", "preemptive"])
        .about("Slots for the actors that name it in `uses`.")
}

pub fn container() -> Kind {
    kind("container", ResourceSort::Container)
        .params(&["capacity", "initial"])
        .about("A continuous amount for the actors that name it in `uses`.")
}

pub fn store() -> Kind {
    kind("store", ResourceSort::Store)
        .params(&["capacity"])
        .about("Items for the actors that name it in `uses`.")
}

fn kind(name: &str, sort: ResourceSort) -> Kind {
    Kind::configured(name, move |params| ResourceSpec::read(sort, params), Actor::serve_users)
        .serves_users()
        .saves_state()
        .inputs(&[])
        .events(&[])
}
