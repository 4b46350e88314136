// NumPy's .npz: a zip archive of .npy files. A record at the archive's end
// leads to a directory, which gives each member's sizes, checksum and place.

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "weft/framework/io/byte_reader.h"
#include "weft/framework/io/inflate.h"
#include "weft/framework/io/mapping.h"
#include "weft/framework/io/tensor_formats.h"

namespace weft::io {
namespace {

constexpr std::string_view kMemberHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kZip64End = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";
constexpr size_t kEndSize = 22;
constexpr size_t kLongestComment = 0xffff;
constexpr size_t kZip64LocatorSize = 20;

constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;

struct Directory {
  uint64_t count = 0;
  uint64_t offset = 0;
};

struct Member {
  std::string_view name;
  bool encrypted = false;
  uint64_t method = 0;
  uint64_t crc = 0;
  uint64_t compressed_size = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
};

void ExpectSignature(ByteReader& reader, std::string_view signature) {
  if (reader.Take(signature.size()) != signature) {
    Fail(ErrorCode::kInvalidArgument,
         "the zip archive is corrupt: a record is not where it should be");
  }
}

// Reads what follows the signature of the record at `offset`.
ByteReader Record(std::string_view archive, uint64_t offset,
                  std::string_view signature) {
  ByteReader reader(archive, "a zip record");
  reader.Skip(offset);
  ExpectSignature(reader, signature);
  return reader;
}

Directory FindDirectory(std::string_view archive) {
  // A comment may follow the end record.
  const size_t start =
      archive.size() - std::min(archive.size(), kEndSize + kLongestComment);
  const std::string_view tail = archive.substr(start);
  const size_t found = tail.size() < kEndSize
                           ? std::string_view::npos
                           : tail.rfind(kEnd, tail.size() - kEndSize);
  if (found == std::string_view::npos) {
    Fail(ErrorCode::kInvalidArgument,
         "truncated: the zip archive has no directory");
  }

  const size_t end = start + found;
  const bool zip64 =
      end >= kZip64LocatorSize &&
      archive.substr(end - kZip64LocatorSize).starts_with(kZip64Locator);
  ByteReader reader = Record(archive, end, kEnd);
  if (zip64) {
    ByteReader locator =
        Record(archive, end - kZip64LocatorSize, kZip64Locator);
    locator.Skip(4);  // A disk number.
    reader = Record(archive, locator.Unsigned(8), kZip64End);
  }

  Directory directory;
  reader.Skip(zip64 ? 28 : 6);  // Versions, and fields for split archives.
  directory.count = reader.Unsigned(zip64 ? 8 : 2);
  reader.Skip(zip64 ? 8 : 4);  // The directory's size.
  directory.offset = reader.Unsigned(zip64 ? 8 : 4);
  return directory;
}

// A 32-bit field of all ones has its value in the extra block with id 1.
void ReadZip64Fields(std::string_view extra, Member& member) {
  ByteReader blocks(extra, "a zip entry's extra field");
  while (blocks.rest().size() >= 4) {
    const uint64_t id = blocks.Unsigned(2);
    ByteReader block(blocks.Take(blocks.Unsigned(2)), "a zip64 field");
    if (id != 1) continue;
    for (uint64_t* field :
         {&member.size, &member.compressed_size, &member.offset}) {
      if (*field == 0xffffffff) *field = block.Unsigned(8);
    }
  }
}

Member ReadDirectoryEntry(ByteReader& reader) {
  Member member;
  ExpectSignature(reader, kDirectoryEntry);
  reader.Skip(4);  // Versions.
  member.encrypted = (reader.Unsigned(2) & 1U) != 0;
  member.method = reader.Unsigned(2);
  reader.Skip(4);  // Time and date.
  member.crc = reader.Unsigned(4);
  member.compressed_size = reader.Unsigned(4);
  member.size = reader.Unsigned(4);
  const uint64_t name_size = reader.Unsigned(2);
  const uint64_t extra_size = reader.Unsigned(2);
  const uint64_t comment_size = reader.Unsigned(2);
  reader.Skip(8);  // A disk number and file attributes.
  member.offset = reader.Unsigned(4);
  member.name = reader.Take(name_size);
  ReadZip64Fields(reader.Take(extra_size), member);
  reader.Skip(comment_size);
  return member;
}

std::string_view CompressedBytes(std::string_view archive,
                                 const Member& member) {
  ByteReader reader = Record(archive, member.offset, kMemberHeader);
  reader.Skip(22);  // Fields that the directory has too, and more reliably.
  const uint64_t name_size = reader.Unsigned(2);
  const uint64_t extra_size = reader.Unsigned(2);
  if (reader.Take(name_size) != member.name) {
    Fail(ErrorCode::kInvalidArgument,
         "the zip archive is corrupt: it gives this member two names");
  }
  reader.Skip(extra_size);
  return reader.Take(member.compressed_size);
}

PackedTensor ParseMember(std::string_view archive, const Member& member) {
  if (member.encrypted) {
    Fail(ErrorCode::kUnsupported, "encrypted archives are not supported");
  }
  std::string_view bytes = CompressedBytes(archive, member);
  std::shared_ptr<const std::string> inflated;
  if (member.method == kDeflated) {
    inflated = std::make_shared<const std::string>(Inflate(bytes, member.size));
    bytes = *inflated;
  } else if (member.method != kStored) {
    Fail(ErrorCode::kUnsupported, "zip compression method ", member.method,
         " is not supported, only storing and deflating");
  }

  const auto verify = [bytes, member] {
    if (bytes.size() != member.size || Crc32(bytes) != member.crc) {
      Fail(ErrorCode::kInvalidArgument,
           "the data is corrupt: its size or checksum is wrong");
    }
  };
  const bool put_off =
      !inflated && bytes.size() == member.size && bytes.size() > kLargestScan;
  if (!put_off) verify();
  if (!IsNpy(bytes)) Fail(ErrorCode::kInvalidArgument, "not a .npy array");
  PackedTensor packed = ParseNpy(bytes);
  packed.inflated = std::move(inflated);
  if (put_off) packed.verify = verify;
  return packed;
}

}  // namespace

bool IsNpz(std::string_view bytes) {
  return bytes.starts_with(kMemberHeader) || bytes.starts_with(kEnd);
}

TensorIndex IndexNpz(std::string_view bytes) {
  const Directory directory = FindDirectory(bytes);
  ByteReader reader(bytes, "the zip directory");
  reader.Skip(directory.offset);

  TensorIndex index;
  for (uint64_t i = 0; i < directory.count; ++i) {
    const Member member = ReadDirectoryEntry(reader);
    std::string_view key = member.name;
    if (key.ends_with('/')) continue;  // A folder.
    if (key.ends_with("/data.pkl")) {
      Fail(ErrorCode::kUnsupported,
           "it was pickled by torch.save, and weft never unpickles; save it as "
           "safetensors or .npy");
    }
    if (key.ends_with(".npy")) key.remove_suffix(4);
    const auto parse = [bytes, member] { return ParseMember(bytes, member); };
    if (!index.emplace(key, parse).second) {
      Fail(ErrorCode::kInvalidArgument, "two arrays are named ", Quoted(key));
    }
  }
  if (!reader.rest().starts_with(kEnd) &&
      !reader.rest().starts_with(kZip64End)) {
    Fail(ErrorCode::kInvalidArgument,
         "the zip archive is corrupt: its directory is not ", directory.count,
         " entries long");
  }
  return index;
}

}  // namespace weft::io
