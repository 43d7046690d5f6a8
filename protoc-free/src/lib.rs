//! Only what etcd-client's build script calls, with protox reading the `.proto` files.

use std::error::Error;

use prost_build::{Config, Service, ServiceGenerator};
use tonic_build::{CodeGenBuilder, manual};

pub struct Clients;

pub fn configure() -> Clients {
    Clients
}

impl Clients {
    pub fn build_server(self, wanted: bool) -> Self {
        assert!(!wanted, "only clients can be generated");
        self
    }

    pub fn compile_protos(self, files: &[&str], includes: &[&str]) -> Result<(), Box<dyn Error>> {
        Ok(Config::new().service_generator(Box::new(self)).compile_fds(protox::compile(files, includes)?)?)
    }
}

impl ServiceGenerator for Clients {
    fn generate(&mut self, service: Service, code: &mut String) {
        let described = Described { methods: service.methods.iter().map(describe).collect(), service };
        *code += &CodeGenBuilder::new().emit_package(true).generate_client(&described, "").to_string();
    }
}

fn describe(method: &prost_build::Method) -> manual::Method {
    let call = manual::Method::builder()
        .name(&method.name)
        .route_name(&method.proto_name)
        .input_type(format!("super::{}", method.input_type))
        .output_type(format!("super::{}", method.output_type))
        .codec_path("tonic_prost::ProstCodec");
    let call = if method.client_streaming { call.client_streaming() } else { call };
    if method.server_streaming { call.server_streaming() } else { call }.build()
}

/// `manual::Service` has one name, but `KV` on the wire is `Kv` in Rust.
struct Described {
    service: Service,
    methods: Vec<manual::Method>,
}

impl tonic_build::Service for Described {
    type Comment = String;
    type Method = manual::Method;

    fn name(&self) -> &str {
        &self.service.name
    }

    fn package(&self) -> &str {
        &self.service.package
    }

    fn identifier(&self) -> &str {
        &self.service.proto_name
    }

    fn methods(&self) -> &[manual::Method] {
        &self.methods
    }

    fn comment(&self) -> &[String] {
        &[]
    }
}
