//! Tells the gRPC transport where Temporal's crate has put the descriptions of its messages.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Set only with the feature `temporal-sdk`.
    if let Ok(path) = std::env::var("DEP_TEMPORALIO_PROTOS_DESCRIPTOR_PATH") {
        println!("cargo::rustc-env=TEMPORAL_DESCRIPTORS={path}");
    }
}
