/* The operations of a pickle, as the pickletools module documents them. */
#ifndef PYFENCE_OPCODES_H
#define PYFENCE_OPCODES_H

enum {
    PROTO = 0x80,
    STOP = '.',
    MARK = '(',
    POP = '0',
    NONE = 'N',
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    BININT1 = 'K',
    BININT = 'J',
    LONG1 = 0x8A,
    BINFLOAT = 'G',
    SHORT_BINUNICODE = 0x8C,
    BINUNICODE = 'X',
    SHORT_BINBYTES = 'C',
    BINBYTES = 'B',
    BYTEARRAY8 = 0x96,
    EMPTY_TUPLE = ')',
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    TUPLE = 't',
    EMPTY_LIST = ']',
    APPENDS = 'e',
    EMPTY_DICT = '}',
    SETITEMS = 'u',
    GLOBAL = 'c',
    REDUCE = 'R',
    BINPUT = 'q',
    BINGET = 'h'
};

#endif
