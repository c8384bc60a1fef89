<!-- For WinSW, which is to lie beside this file as dropmesh-watch.exe. See docs/windows.md. -->
<service>
  <id>dropmesh-watch</id>
  <name>dropmesh watcher</name>
  <description>Moves the files of the folders in watch.json into the mesh.</description>
  <executable>%ProgramFiles%\nodejs\node.exe</executable>
  <arguments>"%BASE%\node_modules\dropmesh\dist\dropmesh.js" watch --config "%BASE%\watch.json"</arguments>
  <onfailure action="restart" delay="10 sec" />
  <!-- Ten files of 10 MiB, the newest as dropmesh-watch.out.log. -->
  <log mode="roll-by-size">
    <sizeThreshold>10240</sizeThreshold>
    <keepFiles>10</keepFiles>
  </log>
</service>
