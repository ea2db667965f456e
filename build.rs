//! Gives the gRPC transport the descriptions of Temporal's messages.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "temporal-sdk")]
    write_descriptions().expect("the descriptions in temporalio-protos");
}

/// Without their comments, which would take most of a worker's own memory.
#[cfg(feature = "temporal-sdk")]
fn write_descriptions() -> Result<(), Box<dyn std::error::Error>> {
    use prost::Message;

    let whole = std::fs::read(std::env::var("DEP_TEMPORALIO_PROTOS_DESCRIPTOR_PATH")?)?;
    let mut descriptions = prost_types::FileDescriptorSet::decode(&whole[..])?;
    for file in &mut descriptions.file {
        file.source_code_info = None;
    }
    let path = std::env::var("OUT_DIR")? + "/temporal-descriptions.bin";
    std::fs::write(&path, descriptions.encode_to_vec())?;
    println!("cargo::rustc-env=TEMPORAL_DESCRIPTORS={path}");
    Ok(())
}
