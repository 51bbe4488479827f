// The layout and number type of a tensor of pictures.
// Needs WIDTH, HEIGHT, CHANNELS, PLANAR and DTYPE.

const F16 = 0u;
const BF16 = 1u;
const F32 = 2u;

struct Location {
    picture: u32,
    channel: u32,
    x: u32,
    y: u32,
}

fn locate(index: u32) -> Location {
    let plane = WIDTH * HEIGHT;
    let pixel = select(index / CHANNELS, index, PLANAR) % plane;
    let channel = select(index, index / plane, PLANAR) % CHANNELS;
    return Location(index / (plane * CHANNELS), channel, pixel % WIDTH, pixel / WIDTH);
}

fn index_of(at: Location) -> u32 {
    let plane = WIDTH * HEIGHT;
    let pixel = at.y * WIDTH + at.x;
    let within = select(pixel * CHANNELS + at.channel, at.channel * plane + pixel, PLANAR);
    return at.picture * plane * CHANNELS + within;
}

fn pack_pair(pair: vec2<f32>) -> u32 {
    if DTYPE == F16 {
        return pack2x16float(pair);
    }
    let bits = bitcast<vec2<u32>>(pair);
    let nearest_even = (bits + 0x7fffu + ((bits >> vec2(16u)) & vec2(1u))) >> vec2(16u);
    // Rounding a NaN could carry into the sign, and leave a zero.
    let halves = select(nearest_even, vec2(0x7fc0u), (bits & vec2(0x7fffffffu)) > vec2(0x7f800000u));
    return halves.x | (halves.y << 16u);
}

fn unpack_pair(word: u32) -> vec2<f32> {
    if DTYPE == F16 {
        return unpack2x16float(word);
    }
    return bitcast<vec2<f32>>(vec2(word << 16u, word & 0xffff0000u));
}
