"""Vulkan, Metal and Direct3D, through wgpu."""
