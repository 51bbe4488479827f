//! Software Vulkan, its loader and the validation layer.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Environment, INSTALLS, has_library, packages, paths};
use crate::shell::entries;

/// Debian 12's validation layer misses hazards in WGSL shaders and reports false ones.
const PACKAGES: [&str; 3] = [
    "mesa-lavapipe",
    "vulkan-validation-layers",
    "libvulkan-loader",
];
const LOADER: &str = "libvulkan.so.1";
const LAYER: &str = "libVkLayer_khronos_validation.so";
const LAYER_MANIFEST: &str = "VkLayer_khronos_validation.json";

/// Holds only the loader and the layer's manifest. The environment's whole `lib` on the library
/// path would replace system libraries under cargo and the linker.
const NARROW: &str = "narrow";

fn install() -> Result<PathBuf> {
    packages::once("vulkan", &PACKAGES, |prefix| {
        packages::conda(prefix, &PACKAGES)?;
        let (lib, narrow) = (prefix.join("lib"), prefix.join(NARROW));
        fs::create_dir(&narrow)?;
        fs::copy(lib.join(LOADER), narrow.join(LOADER))?;
        let layers = prefix.join("share/vulkan/explicit_layer.d");
        let mut manifest: serde_json::Value =
            serde_json::from_slice(&fs::read(layers.join(LAYER_MANIFEST))?)?;
        manifest["layer"]["library_path"] = lib.join(LAYER).to_string_lossy().into();
        Ok(fs::write(
            narrow.join(LAYER_MANIFEST),
            manifest.to_string(),
        )?)
    })
}

fn has_driver() -> bool {
    let folders = ["/etc", "/usr/share", "/usr/local/share"].map(PathBuf::from);
    let folders = folders.into_iter().chain(paths("XDG_DATA_DIRS"));
    let manifests = folders.flat_map(|folder| entries(folder.join("vulkan/icd.d")));
    let named = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].into_iter();
    (manifests.chain(named.flat_map(paths))).any(|manifest| manifest.exists())
}

impl Environment {
    /// Makes lavapipe the only Vulkan driver.
    pub fn software_vulkan(&mut self) -> Result<()> {
        if INSTALLS {
            let prefix = install()?;
            self.libraries.push(prefix.join(NARROW));
            self.set("VK_DRIVER_FILES", prefix.join("share/vulkan/icd.d"));
        }
        Ok(())
    }

    /// Turns synchronisation validation on, with a loader as new as the layer.
    pub fn validation(&mut self) -> Result<()> {
        if INSTALLS {
            let narrow = install()?.join(NARROW);
            self.set("VK_LAYER_PATH", &narrow);
            self.libraries.push(narrow);
        }
        self.set("CROSSWIRE_VALIDATE", "1");
        self.set("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "true");
        // Without this the layer sees no access that a shader makes.
        let heuristic = "VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC";
        self.set(heuristic, "true");
        Ok(())
    }

    /// For programs with C++ in them. They would load the system's C++ library first, which may be
    /// too old for lavapipe and the layer.
    pub fn cxx_runtime(&mut self) -> Result<()> {
        if INSTALLS {
            self.set("LD_PRELOAD", install()?.join("lib/libstdc++.so.6"));
        }
        Ok(())
    }

    /// Uses the machine's own Vulkan, and supplies a loader or a driver if it has none.
    pub fn any_vulkan(&mut self) -> Result<()> {
        if INSTALLS && !has_driver() {
            eprintln!("This machine has no Vulkan driver: using software Vulkan (lavapipe).");
            self.software_vulkan().context(
                "no Vulkan driver (on Debian or Ubuntu, `mesa-vulkan-drivers` provides one)",
            )?;
        } else if INSTALLS && !has_library(LOADER) {
            eprintln!("This machine has a Vulkan driver but no loader: using conda-forge's.");
            let prefix = install()
                .context("no Vulkan loader (on Debian or Ubuntu, `libvulkan1` provides one)")?;
            self.libraries.push(prefix.join(NARROW));
        }
        Ok(())
    }
}
