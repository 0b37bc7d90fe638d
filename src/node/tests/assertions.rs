//! What must hold for the condition and the taint, once a situation has been staged.

use super::install::Seconds;
use super::world::World;

/// Longer than the kubelet keeps a capacity, and than any time to start.
pub const LONG: Seconds = 900;

/// The condition turns False within `limit`, names each of `words`, stays False, and holds a taint.
#[track_caller]
pub fn assert_fails(world: &mut World, limit: Seconds, words: &[&str]) {
    world.pass(limit);
    assert_eq!(world.status(), "False", "{}", world.describe());
    assert!(
        words.iter().all(|word| world.message().contains(word)),
        "{words:?} {}",
        world.describe()
    );
    world.statuses = vec!["False".into()];
    world.taint();
    assert_stays_false(world);
}

#[track_caller]
pub fn assert_stays_false(world: &mut World) {
    world.pass(LONG);
    assert!(
        world.statuses == ["False"] && world.is_tainted(),
        "{}",
        world.describe()
    );
}

/// The condition has not left True, and nothing holds a taint any more.
#[track_caller]
pub fn assert_stays_true(world: &mut World) {
    world.pass(LONG);
    world.taint();
    world.pass(10);
    assert!(
        world.statuses == ["True"] && !world.is_tainted(),
        "{}",
        world.describe()
    );
}

#[track_caller]
pub fn assert_recovers(world: &mut World, limit: Seconds) {
    world.pass(limit);
    assert!(
        world.statuses == ["False", "True"] && !world.is_tainted(),
        "{}",
        world.describe()
    );
}
