//! Decoded instructions.

use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
    BrainFloat,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    pub bits: u8,
    /// Two values of `bits` each, in one register.
    pub pair: bool,
}

impl Type {
    pub const U32: Self = Self {
        kind: Kind::Unsigned,
        bits: 32,
        pair: false,
    };

    pub fn parse(name: &str) -> Option<Self> {
        let (name, pair) = name
            .strip_suffix("x2")
            .map_or((name, false), |name| (name, true));
        let (kind, bits) = match name {
            "pred" => (Kind::Unsigned, 1),
            "b8" | "u8" => (Kind::Unsigned, 8),
            "b16" | "u16" => (Kind::Unsigned, 16),
            "b32" | "u32" => (Kind::Unsigned, 32),
            "b64" | "u64" => (Kind::Unsigned, 64),
            "s8" => (Kind::Signed, 8),
            "s16" => (Kind::Signed, 16),
            "s32" => (Kind::Signed, 32),
            "s64" => (Kind::Signed, 64),
            "f16" => (Kind::Float, 16),
            "f32" => (Kind::Float, 32),
            "f64" => (Kind::Float, 64),
            "bf16" => (Kind::BrainFloat, 16),
            _ => return None,
        };
        Some(Self { kind, bits, pair })
    }

    pub fn size(self) -> usize {
        usize::from(self.bits.div_ceil(8)) << u8::from(self.pair)
    }

    pub fn is_float(self) -> bool {
        matches!(self.kind, Kind::Float | Kind::BrainFloat)
    }

    pub fn truncate(self, value: u64) -> u64 {
        value & (u64::MAX >> (64 - (self.bits << u8::from(self.pair))))
    }

    /// Widens to 64 bits. Registers may hold anything above their width, so readers do this.
    pub fn extend(self, value: u64) -> u64 {
        match self.kind {
            Kind::Signed => ((value << (64 - self.bits)) as i64 >> (64 - self.bits)) as u64,
            _ => self.truncate(value),
        }
    }

    pub fn integer(self, value: u64) -> i128 {
        match self.kind {
            Kind::Signed => (self.extend(value) as i64).into(),
            _ => self.truncate(value).into(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Special {
    Thread(u8),
    BlockSize(u8),
    Block(u8),
    GridSize(u8),
    Cluster(u8),
    Clusters(u8),
    BlockInCluster(u8),
    ClusterSize(u8),
    Lane,
    Warp,
    /// The lanes that compare so with this one.
    LaneMask(Comparison),
    DynamicShared,
    Nanoseconds,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Register(u32),
    NotRegister(u32),
    Immediate(u64),
    Special(Special),
    /// The address of a global variable or function.
    Symbol(u32),
    /// The offset of a variable in shared memory, which depends on the kernel.
    Shared(u32),
    /// An address in the function's stack frame.
    Frame(u32),
}

/// Local, parameter and constant addresses are generic ones; only shared ones are offsets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Private,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

/// The outcomes for which a comparison holds, a bit each.
#[derive(Clone, Copy)]
pub struct Comparison(pub u8);

impl Comparison {
    pub const LESS: u8 = 1;
    pub const EQUAL: u8 = 2;
    pub const GREATER: u8 = 4;
    pub const UNORDERED: u8 = 8;

    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let outcome = a
            .partial_cmp(&b)
            .map_or(Self::UNORDERED, |order| 1 << (order as i8 + 1));
        self.0 & outcome != 0
    }
}

/// A function from up to four inputs to one output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Sub,
    /// Multiplies, then adds a third input if there is one.
    Mul,
    MulHigh,
    MulWide,
    Mul24 {
        high: bool,
    },
    Fma,
    Div,
    Rem,
    Abs,
    Neg,
    Min,
    Max,
    And,
    Or,
    Xor,
    Not,
    LogicalNot,
    ShiftLeft,
    ShiftRight,
    Funnel {
        left: bool,
        clamp: bool,
    },
    PopCount,
    LeadingZeros,
    Reverse,
    FindBit {
        as_shift: bool,
    },
    ExtractField,
    InsertField,
    Permute,
    Lookup3,
    AbsDifference,
    Increment,
    Decrement,
    Exchange,
    CompareExchange,
    Sqrt,
    Rsqrt,
    Reciprocal,
    Sin,
    Cos,
    Log2,
    Exp2,
    Tanh,
    CopySign,
    /// Tests for the categories whose bits are set: NaN, infinite, zero, subnormal, normal.
    Classify(u8),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
    Count,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

/// What the lanes of a warp do together. The last input is the mask of those that take part.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Collective {
    Sync,
    Shuffle(Shuffle),
    Vote(Vote),
    MatchAny,
    Reduce(Arithmetic),
}

#[derive(Clone, Copy)]
pub enum ImageAccess {
    Load,
    Store,
    Sample,
    /// One channel of the four texels that a linear sample would blend.
    Gather(u8),
    Extent(u8),
}

/// How an image instruction addresses its image.
#[derive(Clone, Copy)]
pub struct Geometry {
    pub dimensions: u8,
    pub layered: bool,
    /// Whether the coordinates are a direction from the centre of a cubemap.
    pub cube: bool,
    /// The number of inputs that the coordinates take up.
    pub coordinates: u8,
    pub trap: bool,
    pub clamp: bool,
}

#[derive(Clone, Copy)]
pub enum Op {
    Move,
    Pack,
    Unpack,
    Select,
    Integer(Arithmetic),
    Float(Arithmetic),
    Carry {
        of: Arithmetic,
        reads: bool,
        writes: bool,
    },
    /// `truth` is the value written when the comparison, combined with a third input, holds.
    Compare {
        test: Comparison,
        combine: Arithmetic,
        truth: u32,
    },
    Convert {
        from: Type,
        to_integer: bool,
    },
    IsSpace(Space),
    Load {
        space: Space,
        polls: bool,
    },
    Store(Space),
    Atomic(Space, Arithmetic),
    Image(ImageAccess, Geometry),
    Branch,
    /// Jumps to the input that the first one numbers.
    BranchIndexed,
    /// Inputs: the callee, then the arguments, then the place of the result if there is one.
    Call,
    Return,
    Exit,
    Barrier(Option<Vote>),
    Warp(Collective),
    ActiveMask,
    Fence,
    Sleep,
    Trap,
    /// Valid PTX that the interpreter lacks. It faults only if it is reached.
    Unsupported,
}

pub struct Instruction {
    pub op: Op,
    pub ty: Type,
    pub rounding: Rounding,
    pub flush: bool,
    pub saturate: bool,
    /// Runs only if the register's truth equals the flag.
    pub guard: Option<(u32, bool)>,
    pub outputs: SmallVec<u32, 4>,
    pub inputs: SmallVec<Operand, 3>,
    /// Added to the address, which is the first input.
    pub offset: u64,
    pub opcode: Box<str>,
}
