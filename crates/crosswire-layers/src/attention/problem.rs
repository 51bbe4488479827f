//! What the attention kernel and its twin are told about a launch.

/// Keys a tile, and rows a block when each warp has one tile of them.
pub(super) const TILE: usize = 64;

/// `Span` in common.cuh: where one sequence lies among the query rows and among the key rows.
#[repr(C)]
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
pub(crate) struct Span {
    pub query_start: u32,
    pub queries: u32,
    pub key_start: u32,
    pub keys: u32,
}

/// `Problem` in attention.cu.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct Problem {
    pub heads: u32,
    pub group: u32,
    pub strides: [u32; 3],
    pub queries: u32,
    pub keys: u32,
    pub window: u32,
    pub causal: u32,
    pub splits: u32,
    pub scale: f32,
}
