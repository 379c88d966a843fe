//! Lets a recording that lasts for weeks drop the code that no longer runs, as after a deployment.

use tare_core::model::Profile;

use super::{Resolver, Tables};

impl Tables {
    /// Keeps the sites that some stack has. Binaries and code objects stay known, so naming the rest again is cheap.
    pub fn forget_unused_code<'a>(&mut self, resolvers: impl Iterator<Item = &'a mut Resolver>) {
        let sites = self.builder.drop_unused_code();
        let profile: &Profile = &self.builder.profile;
        self.native_sites = Default::default();
        self.sources.keep_for(profile);
        for resolver in resolvers {
            resolver.python.keep_sites(&sites, profile, &mut self.sources);
            resolver.jit.forget_sites();
            resolver.callees = Default::default();
        }
    }
}
