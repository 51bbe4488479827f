// Turns a tensor into tightly packed texels. A thread makes one 32-bit word of them.
// Needs tensor.wgsl, BLEND, and the image's SIZE, TEXEL_CHANNELS, BITS, UNORM, CLAMPED and BGRA.

@group(0) @binding(0) var<storage, read> tensor: array<u32>;
@group(0) @binding(1) var<storage, read_write> texels: array<u32>;

fn element(picture: u32, channel: u32, cell: vec2<f32>) -> f32 {
    let at = vec2<u32>(clamp(cell, vec2(0.0), vec2(f32(WIDTH - 1u), f32(HEIGHT - 1u))));
    let index = index_of(Location(picture, channel, at.x, at.y));
    if DTYPE == F32 {
        return bitcast<f32>(tensor[index]);
    }
    return unpack_pair(tensor[index / 2u])[index % 2u];
}

fn resampled(picture: u32, channel: u32, texel: vec2<u32>) -> f32 {
    let centre = (vec2<f32>(texel) + 0.5) * vec2(f32(WIDTH), f32(HEIGHT)) / vec2<f32>(SIZE.xy);
    if !BLEND {
        return element(picture, channel, centre);
    }
    let cell = floor(centre - 0.5);
    let along = centre - 0.5 - cell;
    let upper = mix(element(picture, channel, cell), element(picture, channel, cell + vec2(1.0, 0.0)), along.x);
    let lower = mix(element(picture, channel, cell + vec2(0.0, 1.0)), element(picture, channel, cell + 1.0), along.x);
    return mix(upper, lower, along.y);
}

// The value of the image's `index`th channel, counting through all its texels.
fn value(index: u32) -> f32 {
    let texel = index / TEXEL_CHANNELS;
    var channel = index % TEXEL_CHANNELS;
    if BGRA && channel < 3u {
        channel = 2u - channel;
    }
    if CHANNELS == 1u && channel < 3u {
        channel = 0u;
    }
    if channel >= CHANNELS {
        return f32(channel == 3u);
    }
    let picture = min(texel / (SIZE.x * SIZE.y), SIZE.z - 1u);
    let plain = resampled(picture, channel, vec2(texel % SIZE.x, texel / SIZE.x % SIZE.y)) * STD[channel] + MEAN[channel];
    return select(plain, saturate(plain), CLAMPED);
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    let word = id.y * groups.x * 256u + id.x;
    if word >= arrayLength(&texels) {
        return;
    }
    let first = word * (32u / BITS);
    if BITS == 8u {
        texels[word] = pack4x8unorm(vec4(value(first), value(first + 1u), value(first + 2u), value(first + 3u)));
    } else if BITS == 16u {
        let pair = vec2(value(first), value(first + 1u));
        texels[word] = select(pack2x16float(pair), pack2x16unorm(pair), UNORM);
    } else {
        texels[word] = bitcast<u32>(value(first));
    }
}
