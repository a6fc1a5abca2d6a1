//! What the tests of operators' commands share.

use super::test_cluster::TestCluster;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Runs `operate` while one client overwrites keys and another reads each back. No request may fail or be stale.
pub fn run_with_clients(cluster: &mut TestCluster, operate: impl FnOnce(&mut TestCluster)) {
    struct SetOnDrop<'a>(&'a AtomicBool);
    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let mut writer = cluster.connect();
    let mut reader = cluster.connect();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in (0u32..).take_while(|&number| number < 20 || !is_done.load(Relaxed)) {
                let key = format!("~{}", number % 20);
                writer.put(&key, number.to_be_bytes()).unwrap();
                assert_eq!(reader.get(&key).unwrap().unwrap().bytes(), number.to_be_bytes());
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        let _guard = SetOnDrop(&is_done);
        operate(cluster);
    });
}

pub fn get_role(cluster: &TestCluster, id: usize) -> String {
    cluster.get_status()["nodes"][id]["role"].as_str().unwrap_or("down").to_owned()
}
