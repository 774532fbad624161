//! The tables in profiles/data/, each parsed when it is first needed. build.rs has made JSON of them.

macro_rules! table {
    ($visibility:vis $name:ident: $type:ty = $file:literal) => {
        $visibility static $name: std::sync::LazyLock<$type> = std::sync::LazyLock::new(|| {
            serde_json::from_str(include_str!(concat!(env!("OUT_DIR"), "/", $file, ".json")))
                .expect("the unit tests parse every embedded table")
        });
    };
}

pub(crate) use table;
