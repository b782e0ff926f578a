#include "core/units.hpp"

#include <gtest/gtest.h>

#include "core/text.hpp"

namespace lockstep {

TEST(Units, NumbersReadAsMeant) {
  EXPECT_EQ(parse_integer("1e6"), 1'000'000);
  EXPECT_EQ(parse_integer("1_000_000"), 1'000'000);
  EXPECT_EQ(parse_integer("2.5E3"), 2500);
  EXPECT_EQ(parse_integer("010"), 10);
  EXPECT_EQ(parse_integer("9007199254740993"), 9007199254740993);
  EXPECT_EQ(parse_real("1e-4"), 1e-4);
  EXPECT_EQ(parse_real("+.5"), 0.5);
}

TEST(Units, DoubtfulNumbersAreRefused) {
  for (const char* text : {"", "0,99", "1 000", "_1", "1__0", "nan", "inf", "1e999", "0x10", "1e", "+-1", "5%"}) {
    EXPECT_FALSE(parse_real(text)) << text;
  }
  for (const char* text : {"1.5", "1e19", "99999999999999999999"}) EXPECT_FALSE(parse_integer(text)) << text;
}

TEST(Units, SizesAndTimes) {
  EXPECT_EQ(parse_bytes("32GiB"), 32 * kGiB);
  EXPECT_EQ(parse_bytes("32 GB"), 32'000'000'000);
  EXPECT_EQ(parse_bytes("1.5g"), 1536 * kMiB);
  EXPECT_FALSE(parse_bytes("GiB"));
  EXPECT_FALSE(parse_bytes("-1GiB"));
  EXPECT_FALSE(parse_bytes("1e30 TiB"));
  EXPECT_EQ(parse_seconds("10min"), 600);
  EXPECT_EQ(parse_seconds("1.5 h"), 5400);
  EXPECT_FALSE(parse_seconds("1 fortnight"));
}

TEST(Units, Formatting) {
  EXPECT_EQ(format_bytes(1280 * kMiB), "1.25 GiB");
  EXPECT_EQ(format_count(-123'456), "-123,456");
  EXPECT_EQ(format_clock(3723), "1:02:03");
  EXPECT_EQ(shell_word("it's [a]"), "'it'\\''s [a]'");
  EXPECT_EQ(printable("a\033[2J"), "a\\x1b[2J");
}

}  // namespace lockstep
