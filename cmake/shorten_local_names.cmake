# Renames the local C++ symbols of OBJECT, using the tools NM and OBJCOPY. Stripping must keep the
# symbols that relocations refer to, and their mangled names take a tenth of the file.
execute_process(COMMAND ${NM} ${OBJECT} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [bdrt] _Z[^\n]+" names "${symbols}")
list(TRANSFORM names REPLACE "^ . " "")
list(REMOVE_DUPLICATES names)
set(count 0)
foreach(name IN LISTS names)
  math(EXPR count "${count} + 1")
  string(APPEND renames "${name} sartor.${count}\n")
endforeach()
file(WRITE ${OBJECT}.names "${renames}")
execute_process(COMMAND ${OBJCOPY} --redefine-syms=${OBJECT}.names ${OBJECT}
  COMMAND_ERROR_IS_FATAL ANY)
