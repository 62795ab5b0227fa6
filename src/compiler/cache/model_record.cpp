// A record is CBOR, since names need not be UTF-8, followed by its checksum.
#include "compiler/cache/model_record.h"

#include "support/io/input_file.h"
#include "support/message.h"
#include "support/phase_timer.h"
#include "support/shape/dim_parser.h"

#include <nlohmann/json.hpp>
#include <ostream>

namespace sartor {
namespace {

using nlohmann::json;

constexpr size_t record_checksum_bytes = 32;

std::string record_checksum(std::string_view bytes) {
  Digest digest;
  digest.add(bytes);
  return digest.hex();
}

json encode_ports(const std::vector<Port> &ports) {
  json list = json::array();
  for (const Port &port : ports) list.push_back(json::array({port.name, port.type.str()}));
  return list;
}

std::vector<Port> decode_ports(const json &list) {
  std::vector<Port> ports;
  for (const json &port : list)
    ports.push_back({port.at(0), parse_tensor_type(port.at(1).get<std::string>())});
  return ports;
}

std::string encode_record(const ModelRecord &record) {
  json queries = json::array(), functions = json::object();
  for (const ModelReads::Query &query : record.queries)
    queries.push_back(json::array({query.kind, query.anchor, query.location}));
  for (const auto &[name, ports] : record.ports)
    functions[name] = json::array({encode_ports(ports.inputs), encode_ports(ports.default_inputs),
                                   encode_ports(ports.outputs)});
  std::string bytes;
  json::to_cbor(json::array({record.id, queries, record.hashes, functions, record.is_deferred}),
                bytes);
  return bytes + record_checksum(bytes);
}

ModelRecord decode_record(std::string_view bytes) {
  json fields = json::from_cbor(bytes);
  ModelRecord record{fields.at(0), {}, fields.at(2).get<HashesByStamp>(), {}, fields.at(4)};
  for (const json &query : fields.at(1))
    record.queries.push_back({query.at(0), query.at(1), query.at(2)});
  for (const auto &[name, ports] : fields.at(3).items())
    record.ports[name] = {
        decode_ports(ports.at(0)), decode_ports(ports.at(1)), decode_ports(ports.at(2)), {}};
  return record;
}

/// Empty for a missing file.
SharedBytes record_bytes_at(const std::filesystem::path &path) {
  try {
    return InputFile(path).read_all();
  } catch (const Error &) {
    return {};
  }
}

} // namespace

std::optional<ModelRecord> read_model_record(const CacheFolder &folder, const std::string &key) {
  PhaseTimer timer("cache-read");
  SharedBytes file = record_bytes_at(folder.path_of({CacheEntry::Kind::model, key}));
  if (file.view.size() < record_checksum_bytes) return std::nullopt;
  std::string_view body = file.view.substr(0, file.view.size() - record_checksum_bytes);
  if (!file.view.ends_with(record_checksum(body))) return std::nullopt;
  try {
    return decode_record(body);
  } catch (const std::exception &) {
    return std::nullopt;
  }
}

void write_model_record(const CacheFolder &folder, const std::string &key,
                        const ModelRecord &record) {
  CacheEntry entry{CacheEntry::Kind::model, key};
  std::string bytes = encode_record(record);
  if (record_bytes_at(folder.path_of(entry)).view == bytes)
    folder.mark_used(entry);
  else
    folder.write(entry, bytes.size(), [&](std::ostream &file) { file << bytes; });
}

} // namespace sartor
