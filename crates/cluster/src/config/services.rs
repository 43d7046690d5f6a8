//! Reads the tables that say how to reach etcd and the storage.

use std::path::{Path, PathBuf};

use etcd_client::{Certificate, ConnectOptions, Identity, TlsOptions};
use tryst_formats::document::{Data, Item};
use tryst_formats::source::Loaded;
use tryst_runtime::key::state_folder;

use super::items::{read_named_file, secret, section, variable};
use super::split_port;

/// Where a cluster keeps models, output and checkpoints. It has no `Debug`, so that no log can show its secret.
#[derive(Clone)]
pub enum Storage {
    /// A folder that all coordinators and clients share. `None` for a user who has no home and has named none.
    Folder(Option<PathBuf>),
    /// A bucket of S3.
    S3(S3),
}

/// How to reach a bucket.
#[derive(Clone)]
pub struct S3 {
    pub(crate) bucket: String,
    /// The start of every name in the bucket. It may be empty.
    pub(crate) prefix: String,
    /// `None` for Amazon's own.
    pub(crate) endpoint: Option<String>,
    pub(crate) region: String,
    pub(crate) access_key: String,
    pub(crate) secret: String,
    /// The certificates to trust in place of the system's, as PEM.
    pub(crate) authorities: Option<String>,
}

/// Reads `[storage]`. Gives `None` if that says nothing.
pub fn read_storage(folder: &Path, table: Option<&Item>) -> Loaded<Option<Storage>> {
    let keys = ["folder", "bucket", "endpoint", "region", "access_key", "secret_file", "ca_file"];
    let [own_folder, bucket, endpoint, region, access_key, secret_file, ca] =
        section(table, "storage", keys)?;
    let Some(bucket) = bucket else {
        if let Some(item) = [endpoint, region, access_key, secret_file, ca].into_iter().flatten().next() {
            return Err(item.mistake(format!("`{}` goes with a `bucket`", item.key)));
        }
        let Some(item) = own_folder else { return Ok(None) };
        let path = std::path::absolute(folder.join(item.text()?)).map_err(|_| item.expected("a folder"))?;
        return Ok(Some(Storage::Folder(Some(path))));
    };
    if let Some(item) = own_folder {
        return Err(item.mistake("give a `folder` or a `bucket`, and not both"));
    }
    let Some((access_key, (secret, _))) =
        access_key.zip(secret(folder, variable("storage", "secret"), secret_file)?)
    else {
        return Err(bucket.mistake(
            "a `bucket` needs an `access_key`, and its secret from `secret_file` or TRYST_STORAGE_SECRET",
        ));
    };
    let path = bucket.text()?.trim_start_matches("s3://");
    let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
    if name.is_empty() || !path.chars().all(|c| c.is_ascii_alphanumeric() || ".-_/".contains(c)) {
        return Err(
            bucket.mistake("write the bucket as \"NAME\" or \"NAME/PREFIX\", and its server as `endpoint`")
        );
    }
    let read_endpoint = |item: Item| {
        let url = item.text()?.trim_end_matches('/');
        let address = url.strip_prefix("https://").or(url.strip_prefix("http://")).and_then(split_port);
        address
            .map(|_| url.to_owned())
            .ok_or_else(|| item.mistake("write the endpoint as \"https://host:port\""))
    };
    Ok(Some(Storage::S3(S3 {
        bucket: name.to_owned(),
        prefix: prefix.to_owned(),
        endpoint: endpoint.map(read_endpoint).transpose()?,
        region: region.as_ref().map_or(Ok("us-east-1"), Item::text)?.to_owned(),
        access_key: access_key.text()?.trim().to_owned(),
        secret,
        authorities: ca.map(|ca| read_named_file(folder, &ca)).transpose()?,
    })))
}

impl Default for Storage {
    fn default() -> Self {
        Self::Folder(state_folder().map(|folder| folder.join("storage")))
    }
}

/// Reads `[etcd]`, and returns the endpoints and the options to connect with.
pub fn read_etcd(folder: &Path, table: Option<&Item>) -> Loaded<(Vec<String>, ConnectOptions)> {
    let keys = ["endpoints", "user", "password_file", "ca_file", "cert_file", "key_file"];
    let [endpoints, user, password_file, ca, cert, key] = section(table, "etcd", keys)?;
    let mut options = ConnectOptions::new().with_require_leader(true);
    match (user, secret(folder, variable("etcd", "password"), password_file)?) {
        (Some(user), Some((password, _))) => options = options.with_user(user.text()?, password),
        (Some(item), _) | (_, Some((_, item))) => {
            return Err(
                item.mistake("`user` goes with a password, from `password_file` or TRYST_ETCD_PASSWORD")
            );
        }
        _ => {}
    }
    let tls = ca.as_ref().map(|ca| read_named_file(folder, ca)).transpose()?;
    let tls = tls.map(|pem| TlsOptions::new().ca_certificate(Certificate::from_pem(pem)));
    match (tls, cert, key) {
        (Some(tls), Some(cert), Some(key)) => {
            options = options.with_tls(tls.identity(Identity::from_pem(
                read_named_file(folder, &cert)?,
                read_named_file(folder, &key)?,
            )));
        }
        (_, Some(item), _) | (_, _, Some(item)) => {
            return Err(item.mistake("`cert_file`, `key_file` and `ca_file` go together"));
        }
        (Some(tls), ..) => options = options.with_tls(tls),
        _ => {}
    }
    let Some(item) = endpoints else { return Ok((vec!["127.0.0.1:2379".to_owned()], options)) };
    let texts = if let Data::List(items) = &item.data {
        items.iter().map(Item::text).collect::<Loaded<_>>()?
    } else {
        vec![item.text()?]
    };
    let endpoints: Vec<_> =
        texts.iter().flat_map(|text| text.split([',', ' '])).filter(|text| !text.is_empty()).collect();
    let scheme = if ca.is_some() { "https://" } else { "http://" };
    let is_well_formed = |endpoint: &&str| {
        matches!(split_port(endpoint.trim_start_matches(scheme).trim_end_matches('/')), Some((_, Some(_))))
    };
    if endpoints.is_empty() || !endpoints.iter().all(is_well_formed) {
        return Err(item.mistake(format!("write each endpoint as \"{scheme}host:port\"; https goes with `ca_file`, and a password in `password_file`")));
    }
    Ok((endpoints.into_iter().map(str::to_owned).collect(), options))
}
