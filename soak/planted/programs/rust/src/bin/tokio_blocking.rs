use std::time::Duration;

use planted::{is_planted, work};

async fn retry() {
    if is_planted() {
        std::thread::sleep(Duration::from_millis(200)); // cause
    } else {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build()?;
    for task in Vec::from_iter((0..20).map(|_| runtime.spawn(retry()))) {
        runtime.block_on(task)?;
    }
    work(1500);
    Ok(())
}
