//! A namespace's settings for boxrun's pods, from its ConfigMap `boxrun`.

use super::cluster::Cluster;
use super::kubectl::Kubectl;
use super::untrusted::{quote, text};
use crate::failure::{Failure, status};
use serde_json::Value;

pub const CONFIG_MAP: &str = "boxrun";
const KEYS: [&str; 6] =
    ["image", "cpu", "memory", "gpu-resource", "seccomp-profile", "apparmor-profile"];

#[derive(Debug)]
pub struct Settings {
    pub image: String,
    /// The request for processors.
    pub cpu: String,
    /// The request for memory, in a run without `limits.memory`.
    pub memory: String,
    /// The extended resource of which `process.gpu` asks for one.
    pub gpu_resource: String,
    /// Localhost profiles, which the nodes must have.
    pub seccomp_profile: Option<String>,
    pub apparmor_profile: Option<String>,
}

impl Kubectl {
    pub(super) fn config_map(&self) -> Result<Value, Failure> {
        Ok(self.get("configmaps", CONFIG_MAP)?.unwrap_or_default())
    }

    pub(super) fn settings(&self, image: Option<&str>) -> Result<Settings, Failure> {
        Settings::new(&self.config_map()?, image, &self.cluster)
    }
}

impl Settings {
    /// `config_map` is null if there is none. `image` is from `--pod-image`, and wins.
    pub fn new(
        config_map: &Value,
        image: Option<&str>,
        cluster: &Cluster,
    ) -> Result<Self, Failure> {
        let data = &config_map["data"];
        let source = format!("the ConfigMap `{CONFIG_MAP}` in {cluster}");
        for (key, value) in data.as_object().into_iter().flatten() {
            // A misspelt key must not leave a pod without the profile that the admin meant.
            if !KEYS.contains(&key.as_str()) {
                let cause = format!("{source} has the unknown key `{}`", quote(key));
                return Err(Failure::new(cause).suggest(key, &KEYS));
            }
            if !is_word(text(value).trim()) {
                return Err(Failure::new(format!("{source} has a bad value for `{key}`"))
                    .hint("write one word of ASCII, or remove the key"));
            }
        }
        if let Some(image) = image.filter(|image| !is_word(image)) {
            return Err(Failure::new(format!("`{}` is not the name of an image", quote(image)))
                .hint("give --pod-image a name such as registry.example.com/boxrun:1")
                .status(status::USAGE));
        }
        let get = |key: &str| data[key].as_str().map(|value| value.trim().to_owned());
        let image = image.map(String::from).or_else(|| get("image")).ok_or_else(|| {
            Failure::new(format!("no image is set for boxrun's pods in {cluster}"))
                .hint("build one from boxrun's deploy/kubernetes/Dockerfile, and give --pod-image IMAGE")
                .hint(format!(
                    "or set it for everyone: kubectl --namespace={} create configmap {CONFIG_MAP} \
                     --from-literal=image=IMAGE",
                    cluster.namespace
                ))
        })?;
        Ok(Self {
            image,
            cpu: get("cpu").unwrap_or_else(|| "500m".into()),
            memory: get("memory").unwrap_or_else(|| "1Gi".into()),
            gpu_resource: get("gpu-resource").unwrap_or_else(|| "nvidia.com/gpu".into()),
            seccomp_profile: get("seccomp-profile"),
            apparmor_profile: get("apparmor-profile"),
        })
    }
}

fn is_word(text: &str) -> bool {
    (1..=512).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn settings(data: Value, image: Option<&str>) -> Result<Settings, Failure> {
        Settings::new(&json!({ "data": data }), image, &Cluster::parse("dev/agents").unwrap())
    }

    #[test]
    fn the_flag_wins_over_the_config_map_and_there_is_no_default_image() {
        assert_eq!(settings(json!({ "image": "a\n" }), None).unwrap().image, "a");
        assert_eq!(settings(json!({ "image": "a" }), Some("b")).unwrap().image, "b");
        let failure = settings(Value::Null, None).unwrap_err();
        assert_eq!(failure.to_string(), "no image is set for boxrun's pods in dev/agents");
    }

    #[test]
    fn a_misspelt_key_or_a_bad_value_is_refused() {
        let failure = settings(json!({ "secomp-profile": "p" }), Some("a")).unwrap_err();
        assert_eq!(failure.message.hints, ["did you mean `seccomp-profile`?"]);
        let failure = settings(json!({ "seccomp-profile": "" }), Some("a")).unwrap_err();
        assert!(failure.to_string().ends_with("has a bad value for `seccomp-profile`"));
        assert_eq!(settings(Value::Null, Some("a b")).unwrap_err().status, status::USAGE);
    }
}
