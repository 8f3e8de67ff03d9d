# A script: writes OUTPUT, a C++ source that holds the text FILES for src/web/assets.h.
set(rows "")
foreach(file IN LISTS FILES)
  cmake_path(GET file FILENAME name)
  file(READ ${file} content)
  string(APPEND rows "{\"${name}\", R\"end_of_asset(${content})end_of_asset\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"web/assets.h\"
std::span<const gputend::web::Asset> gputend::web::assets() {
  static constexpr Asset kAssets[] = {\n${rows}};
  return kAssets;
}
")
