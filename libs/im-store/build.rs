fn main() {
    // refinery embeds these, but cargo does not notice a new file by itself.
    println!("cargo:rerun-if-changed=migrations");
}
