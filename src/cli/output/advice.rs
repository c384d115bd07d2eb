//! The ways to deal with a leak, in words.

use crate::domain::advice::Way;

pub fn what_to_do(way: Way) -> &'static str {
    match way {
        Way::Nothing => "nothing needs doing",
        Way::LifecycleRule => "add a lifecycle rule, which is free",
        Way::SweepOnce => "sweep once",
        Way::SweepOnASchedule => "sweep once a day, from a machine that you have",
        Way::Stack => "deploy a stack",
    }
}

pub fn name(way: Way) -> &'static str {
    match way {
        Way::Nothing => "doing nothing",
        Way::LifecycleRule => "a lifecycle rule",
        Way::SweepOnce => "one sweep",
        Way::SweepOnASchedule => "a daily sweep",
        Way::Stack => "a stack",
    }
}
