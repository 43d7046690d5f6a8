//! The [`Bucket`] trait implemented for a folder and for S3, through the `object_store` crate.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Certificate, ClientOptions, Error, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::sync::OnceCell;

use super::bucket::{Bucket, Call};
use crate::config::{S3, Storage};

/// The size of a stored piece.
pub const PIECE: usize = 4 << 20;

pub struct RealBucket {
    storage: Storage,
    opened: OnceCell<Box<dyn ObjectStore>>,
}

fn open_folder(folder: PathBuf) -> Result<Box<dyn ObjectStore>> {
    // Other users must not read the results, unless the operator has made the folder for them.
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    Ok(Box::new(LocalFileSystem::new_with_prefix(folder)?.with_automatic_cleanup(true).with_fsync(true)))
}

fn open_s3(s3: &S3) -> Result<Box<dyn ObjectStore>> {
    // This fails if a user's binary has chosen its own, which then stays.
    #[allow(deprecated, reason = "the other provider needs cmake, and etcd's client uses this one too")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let is_plain = s3.endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"));
    // The callers set the time limits, and try again.
    let mut options = ClientOptions::new()
        .with_allow_http(is_plain)
        .with_timeout_disabled()
        .with_no_system_certificates(is_plain || s3.authorities.is_some());
    for authority in Certificate::from_pem_bundle(s3.authorities.as_deref().unwrap_or_default().as_bytes())? {
        options = options.with_root_certificate(authority);
    }
    let mut builder = AmazonS3Builder::new()
        .with_client_options(options)
        .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
        .with_bucket_name(&s3.bucket)
        .with_region(&s3.region)
        .with_access_key_id(&s3.access_key)
        .with_secret_access_key(&s3.secret);
    if let Some(endpoint) = &s3.endpoint {
        builder = builder.with_endpoint(endpoint);
    }
    Ok(Box::new(PrefixStore::new(builder.build()?, &*s3.prefix)))
}

/// Keeps only the innermost cause, since each of the others repeats it.
fn cause(error: Error) -> anyhow::Error {
    anyhow!("{}", anyhow::Error::from(error).root_cause())
}

impl RealBucket {
    /// It is opened at its first call.
    pub fn new(storage: Storage) -> Self {
        Self { storage, opened: OnceCell::new() }
    }

    async fn objects(&self) -> Result<&dyn ObjectStore> {
        let open = async || match self.storage.clone() {
            Storage::S3(s3) => open_s3(&s3),
            Storage::Folder(folder) => {
                let folder = folder.context("HOME is not set; name a `folder` or a `bucket` in [storage]")?;
                // A network file system may hang.
                tokio::task::spawn_blocking(|| open_folder(folder)).await?
            }
        };
        Ok(&**self.opened.get_or_try_init(open).await.map_err(|error| anyhow!("{error:#}"))?)
    }
}

impl Bucket for RealBucket {
    fn place(&self) -> String {
        match &self.storage {
            Storage::Folder(folder) => {
                folder.as_ref().map_or("~".to_owned(), |folder| folder.display().to_string())
            }
            Storage::S3(s3) => {
                format!("{}/{}/{}", s3.endpoint.as_deref().unwrap_or("s3:/"), s3.bucket, s3.prefix)
            }
        }
    }

    fn piece_size(&self) -> usize {
        PIECE
    }

    fn put(&self, name: String, bytes: Vec<u8>) -> Call<'_, ()> {
        Box::pin(async {
            self.objects().await?.put(&name.into(), bytes.into()).await.map(drop).map_err(cause)
        })
    }

    fn get(&self, name: String) -> Call<'_, Option<Vec<u8>>> {
        Box::pin(async {
            match self.objects().await?.get(&name.into()).await {
                Err(Error::NotFound { .. }) => Ok(None),
                found => Ok(Some(found.map_err(cause)?.bytes().await.map_err(cause)?.into())),
            }
        })
    }

    fn folders(&self, folder: String) -> Call<'_, Vec<String>> {
        Box::pin(async {
            let listed =
                self.objects().await?.list_with_delimiter(Some(&folder.into())).await.map_err(cause)?;
            Ok(listed.common_prefixes.iter().filter_map(Path::filename).map(str::to_owned).collect())
        })
    }

    fn remove(&self, folder: String) -> Call<'_, ()> {
        Box::pin(async {
            let objects = self.objects().await?;
            let names = objects.list(Some(&folder.into())).map_ok(|object| object.location).boxed();
            objects.delete_stream(names).try_for_each(|_| std::future::ready(Ok(()))).await.map_err(cause)
        })
    }
}
