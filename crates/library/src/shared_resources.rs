//! The kinds `resource`, `container` and `store`, which actors share by naming them in `uses`.

use tryst_node::api::{Actor, Kind, Params, ResourceSort, ResourceSpec};

pub fn resource() -> Kind {
    kind("resource", ResourceSort::Resource).about("Slots for the actors that name it in `uses`.")
}

pub fn container() -> Kind {
    kind("container", ResourceSort::Container)
        .about("A continuous amount for the actors that name it in `uses`.")
}

pub fn store() -> Kind {
    kind("store", ResourceSort::Store).about("Items for the actors that name it in `uses`.")
}

fn kind(name: &str, sort: ResourceSort) -> Kind {
    let read =
        move |params: &Params| Ok((ResourceSpec::read(sort, params)?, ResourceSpec::read_shifts(params)?));
    Kind::configured(name, read, |actor: Actor, (spec, shifts)| actor.serve_users_in_shifts(spec, shifts))
        .params(sort.params())
        .serves_users()
        .saves_state()
        .inputs(&[])
        .events(&[])
}
