//! A copy out of the ring that leaves none of it in this core's cache, where the bus would reach it slowly.

#[cfg(not(target_arch = "x86_64"))]
pub use ur_core::host_copy::plain as load;

#[cfg(target_arch = "x86_64")]
pub fn load(target: ur_core::Addr, slot: ur_core::Addr, size: usize) {
    use std::arch::{asm, x86_64::__cpuid_count};
    use std::sync::LazyLock;

    const LINE: usize = 64;
    static HAS_CLFLUSHOPT: LazyLock<bool> =
        LazyLock::new(|| __cpuid_count(7, 0).ebx & 1 << 23 != 0);

    ur_core::host_copy::plain(target, slot, size);
    if *HAS_CLFLUSHOPT {
        for offset in (0..size).step_by(LINE) {
            // SAFETY: the line is in the slot, and evicting it changes no value.
            unsafe {
                asm!("clflushopt [{}]", in(reg) (slot + offset).0, options(nostack, preserves_flags))
            };
        }
    }
}
