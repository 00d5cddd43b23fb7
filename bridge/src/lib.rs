//! gpubridge
