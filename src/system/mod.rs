//! What every other module takes from the machine and gives to the caller: memory, files, devices,
//! random numbers, events and plain-text tables. Nothing here knows about models.

pub(crate) mod device;
pub(crate) mod events;
pub(crate) mod files;
pub(crate) mod memory;
pub(crate) mod pages;
pub(crate) mod random;
pub(crate) mod text_table;
