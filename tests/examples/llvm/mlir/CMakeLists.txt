add_custom_command(OUTPUT Patterns.inc
  COMMAND /usr/lib/llvm-19/bin/mlir-tblgen -gen-rewriters -I /usr/lib/llvm-19/include
    ${CMAKE_CURRENT_SOURCE_DIR}/Patterns.td -o Patterns.inc
  DEPENDS Patterns.td)
add_custom_target(mlir-headers DEPENDS Patterns.inc)
