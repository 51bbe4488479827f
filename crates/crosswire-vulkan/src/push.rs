//! Push constants: checking the values that fill them, and laying those out.
//!
//! There is a value for each member, or one for the whole block. A value is either laid out as the
//! shader has it, or packed with no padding at all. Its size says which.

use smallvec::SmallVec;

use crate::constants::ConstantValue;
use crate::data::Data;
use crate::error::{Error, Result};
use crate::types::{Member, Number, Type};

/// A shader's push constants.
#[derive(Clone, Debug, Default)]
pub struct PushConstants {
    /// By offset.
    members: Vec<Member>,
    /// The members as one struct, if there are several.
    whole: Option<Member>,
    bytes: u32,
}

/// A member of the push constants, for a caller that gives it number by number.
#[derive(Clone, Debug)]
pub struct FlatMember {
    /// Its name.
    pub name: String,
    /// The type of the value that [`encode`](Self::encode) makes.
    pub data: Data,
    /// The type of each of its numbers, in order.
    pub numbers: Vec<Number>,
}

impl FlatMember {
    /// Its value with no padding, from one of `values` for each of its numbers.
    pub fn encode(
        &self,
        values: impl Iterator<Item = ConstantValue>,
    ) -> Result<SmallVec<[u8; 16]>> {
        let mut bytes = SmallVec::new();
        for (&number, value) in self.numbers.iter().zip(values) {
            let bits = value.bits(number).ok_or_else(|| {
                let name = &self.name;
                Error::invalid(format!(
                    "push constant `{name}` is {number}, and cannot hold {value}"
                ))
            })?;
            bytes.extend_from_slice(&bits.to_le_bytes()[..number.bytes() as usize]);
        }
        Ok(bytes)
    }
}

impl PushConstants {
    /// Its members, by offset.
    pub fn flat_members(&self) -> Vec<FlatMember> {
        let flatten = |member: &Member| FlatMember {
            name: member.name.clone(),
            data: match member.of {
                Type::Number(number) => Data::Number(number),
                _ => Data::Opaque(member.of.packed_bytes()),
            },
            numbers: member.of.each_number(),
        };
        self.members.iter().map(flatten).collect()
    }

    /// The block has at least `least_bytes`, which may take in the padding of a last array.
    pub(crate) fn new(mut members: Vec<Member>, least_bytes: u32) -> Self {
        members.sort_by_key(|member| member.offset);
        let end = members.iter().map(Member::end).fold(least_bytes, u32::max);
        let whole = (members.len() > 1 && members[0].offset == 0).then(|| Member {
            name: members
                .iter()
                .map(|member| &*member.name)
                .collect::<Vec<_>>()
                .join(", "),
            offset: 0,
            of: Type::structure("a struct".into(), members.clone()),
        });
        Self {
            members,
            whole,
            bytes: end.checked_next_multiple_of(4).unwrap_or(u32::MAX),
        }
    }

    /// The size of the block.
    pub(crate) fn bytes(&self) -> u32 {
        self.bytes
    }

    /// Two stages may declare one block, or each its own part of it.
    pub(crate) fn merged(&self, other: &Self) -> Self {
        let (larger, smaller) = match other.bytes > self.bytes {
            true => (other, self),
            false => (self, other),
        };
        let is_new = |new: &&Member| {
            (larger.members.iter()).all(|old| old.end() <= new.offset || new.end() <= old.offset)
        };
        let rest = smaller.members.iter().filter(is_new);
        Self::new(
            larger.members.iter().chain(rest).cloned().collect(),
            larger.bytes,
        )
    }

    /// Refuses values that cannot fill the block, and gives the doubts about those that can.
    /// `describe` names a value by its position.
    pub fn check(
        &self,
        values: &[Data],
        describe: impl Fn(usize) -> String,
    ) -> Result<Vec<String>> {
        let (mut members, mut other_size) = (&self.members[..], String::new());
        if let (Some(whole), [Data::Array { .. } | Data::Opaque(_)]) = (&self.whole, values) {
            let (of, given) = (&whole.of, values[0].bytes());
            if given == of.packed_bytes() || (of.end()..=of.padded_bytes()).contains(&given) {
                members = std::slice::from_ref(whole);
            }
            other_size = format!(
                "\nhelp: one value for them all has {}, not {given}",
                sizes(of)
            );
        }
        if values.len() != members.len() {
            let names: Vec<_> = (members.iter())
                .map(|member| format!("`{}`", member.name))
                .collect();
            let wanted = match names.len() {
                0 => "none".into(),
                count => format!("{count} ({})", names.join(", ")),
            };
            return Err(Error::invalid(format!(
                "{} scalars were given, but the shader's push constants have {wanted}{other_size}",
                values.len()
            )));
        }
        let mut doubts = Vec::new();
        for (position, (member, &given)) in members.iter().zip(values).enumerate() {
            let (name, of) = (&member.name, &member.of);
            let room = (members.get(position + 1)).map(|next| next.offset - member.offset);
            if !fits(given, of, room) {
                let size = match of {
                    Type::Number(_) => String::new(),
                    _ => format!(", of {}", sizes(of)),
                };
                return Err(Error::invalid(format!(
                    "push constant `{name}` is {of}{size}, but {} was given",
                    describe(position)
                )));
            }
            doubts.extend(doubt(given, of).map(|doubt| {
                format!(
                    "{} goes to push constant `{name}`: {doubt}",
                    describe(position)
                )
            }));
        }
        Ok(doubts)
    }

    /// The block that these values make, whose types have passed [`PushConstants::check`].
    pub fn pack<'a>(&self, values: impl Iterator<Item = &'a [u8]>) -> SmallVec<[u8; 128]> {
        let values: SmallVec<[_; 16]> = values.collect();
        let members = match (&self.whole, values.len()) {
            (Some(whole), 1) => std::slice::from_ref(whole),
            _ => &self.members,
        };
        let mut block = SmallVec::from_elem(0, self.bytes as usize);
        for (member, mut value) in members.iter().zip(values) {
            let target = &mut block[member.offset as usize..member.end() as usize];
            if value.len() < target.len() && value.len() == member.of.packed_bytes() as usize {
                member.of.spread(&mut value, target);
            } else {
                let shared = value.len().min(target.len());
                target[..shared].copy_from_slice(&value[..shared]);
            }
        }
        block
    }
}

/// Whether a value can fill a member that has `room` bytes before the next one.
fn fits(given: Data, wanted: &Type, room: Option<u32>) -> bool {
    match (given, wanted) {
        (_, &Type::Number(number)) => given == Data::Number(number),
        (Data::Number(number), _) => number == Number::Uint(8) && matches!(wanted, Type::Address),
        _ => {
            let most = match (wanted, room) {
                (Type::Vector(..), Some(room)) => room.min(wanted.padded_bytes()),
                _ => room.unwrap_or(wanted.padded_bytes()),
            };
            // A value may stop within the member's last 16 bytes, which leaves zeroes there.
            let least = wanted.end().saturating_sub(1) / 16 * 16 + 1;
            given.bytes() == wanted.packed_bytes() || (least..=most).contains(&given.bytes())
        }
    }
}

fn doubt(given: Data, wanted: &Type) -> Option<String> {
    let bytes = given.bytes();
    if !given.reads_as(&wanted.numbers()) {
        return Some(format!(
            "the shader takes it for {wanted}\nhelp: convert the numbers to the shader's type"
        ));
    }
    if bytes < wanted.end() && bytes != wanted.packed_bytes() {
        return Some(format!(
            "it has {bytes} bytes, but {wanted} has {}, so the rest is zero\nhelp: give all of it",
            sizes(wanted)
        ));
    }
    match (given, wanted, wanted.repeats()) {
        (Data::Array { len, row, .. }, Type::Matrix { .. }, Some((line, lines, _)))
            if row < len && row * lines != len =>
        {
            Some(format!(
                "the shader takes it for {wanted}, which is stored as one {line} after another\n\
                 help: transpose it"
            ))
        }
        _ => None,
    }
}

/// The sizes that a value of a type usually has.
fn sizes(of: &Type) -> String {
    let laid_out = match of {
        Type::Matrix { .. } | Type::Array { .. } => of.padded_bytes(),
        _ => of.end(),
    };
    match of.packed_bytes() {
        packed if packed < of.end() => format!("{laid_out} bytes ({packed} with no padding)"),
        _ => format!("{laid_out} bytes"),
    }
}
